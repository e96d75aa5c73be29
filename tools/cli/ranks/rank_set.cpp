#include "tools/cli/ranks/rank_set.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "runtime/commands/events.h"
#include "support/error.h"
#include "support/text.h"
#include "support/words.h"

namespace warpstop::cli {

using commands::Json;

namespace {

/// The ranks that have the same key, and what the lowest of them said.
template <typename Said>
struct Alike {
  std::string key;
  const Said* said = nullptr;
  RankSet ranks;
  bool identical = true;
};

/// Puts a rank in the first group from `start` on that has its key, or in a new one. Gives that group's index.
template <typename Said>
size_t join_group(std::vector<Alike<Said>>& groups, std::string key, unsigned rank, const Said& said,
                  size_t start = 0) {
  while (start < groups.size() && groups[start].key != key) ++start;
  if (start == groups.size()) groups.push_back({std::move(key), &said});
  Alike<Said>& group = groups[start];
  if constexpr (std::is_same_v<Said, commands::Event>) group.identical &= said.text == group.said->text;
  group.ranks.insert(rank);
  if (rank == *group.ranks.begin()) group.said = &said;
  return start;
}

std::string labelled(const RankSet& ranks, std::string_view text) {
  std::string lines;
  while (!text.empty()) {
    const size_t end = std::min(text.find('\n'), text.size());
    lines += fmt::format("[{}] {}\n", ranks_text(ranks), text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return lines;
}

/// The texts of stops at one place still differ, in their pointers if in nothing else.
std::string likeness(const commands::Event& event) {
  const Json& data = *event.data;
  if (event.kind != "stopped" || event.text.empty() || !data.contains("place")) return event.kind + event.text;
  return Json{data["reason"], data["place"], data["kernel"]["symbol"]}.dump(-1, ' ', false,
                                                                            Json::error_handler_t::replace);
}

}  // namespace

RankSet parse_ranks(std::string_view text, const RankSet& all) {
  if (text == "all") return all;
  RankSet ranks;
  for (size_t start = 0; start <= text.size();) {
    const std::string_view part = text.substr(start, text.find(',', start) - start);
    start += part.size() + 1;
    const size_t dash = part.find('-');
    const unsigned first = parse_number(part.substr(0, dash), "A rank");
    const unsigned last = dash == part.npos ? first : parse_number(part.substr(dash + 1), "A rank");
    if (last < first) throw Error("The range {} runs backwards.", printable(part));
    if (all.lower_bound(first) == all.upper_bound(last))
      throw Error("There is no rank {}, only {}.", printable(part), ranks_text(all));
    ranks.insert(all.lower_bound(first), all.upper_bound(last));
  }
  return ranks;
}

std::string ranks_text(const RankSet& ranks) {
  std::string list;
  for (auto rank = ranks.begin(); rank != ranks.end();) {
    const unsigned first = *rank;
    unsigned last = first;
    while (++rank != ranks.end() && *rank == last + 1) ++last;
    list += fmt::format("{}{}{}", list.empty() ? "" : ",", first, first == last ? "" : fmt::format("-{}", last));
  }
  return (ranks.size() == 1 ? "rank " : "ranks ") + list;
}

std::string states_text(const std::map<unsigned, std::string>& states) {
  std::vector<Alike<std::string>> groups;
  for (const auto& [rank, state] : states) join_group(groups, state, rank, state);
  std::string text;
  for (const auto& group : groups)
    text += fmt::format("{}{} {}", text.empty() ? "" : "; ", ranks_text(group.ranks), group.key);
  return text;
}

commands::Result merge_results(const std::map<unsigned, commands::Result>& results) {
  std::vector<Alike<commands::Result>> groups;
  Json each_rank = Json::array();
  commands::Result merged;
  for (const auto& [rank, result] : results) {
    join_group(groups, result.text + '\0' + result.error, rank, result);
    each_rank.push_back({{"rank", rank}, {"ok", result.ok()}, {"data", result.data ? *result.data : Json::object()}});
    if (!result.ok()) each_rank.back()["error"] = result.error;
    if (!result.command.empty()) merged.command = result.command;
    merged.more |= result.more;
  }
  std::string text;
  for (const auto& group : groups) {
    text += labelled(group.ranks, group.said->coloured);
    merged.error += labelled(group.ranks, group.said->error);
  }
  if (!merged.ok()) merged.error.pop_back();
  static_cast<commands::Output&>(merged) = commands::make_output({{"ranks", std::move(each_rank)}}, std::move(text));
  return merged;
}

std::vector<commands::Event> merge_events(const std::vector<std::pair<unsigned, commands::Event>>& events) {
  std::vector<Alike<commands::Event>> groups;
  std::map<unsigned, size_t> next_group;
  for (const auto& [rank, event] : events) {
    next_group[rank] = join_group(groups, likeness(event), rank, event, next_group[rank]) + 1;
  }
  std::vector<commands::Event> merged;
  for (const auto& group : groups) {
    Json data = *group.said->data;
    data["ranks"] = group.ranks;
    const std::string& text = group.said->coloured;
    const std::string shown = group.identical ? labelled(group.ranks, text)
                                              : labelled(group.ranks, "Stopped at the same place. The first of them:") +
                                                    labelled({*group.ranks.begin()}, text);
    merged.push_back({commands::make_output(std::move(data), shown), group.said->kind});
  }
  return merged;
}

}  // namespace warpstop::cli
