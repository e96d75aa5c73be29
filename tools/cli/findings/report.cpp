#include "tools/cli/findings/report.h"

#include <algorithm>

#include "runtime/commands/render/render.h"
#include "support/text.h"
#include "support/words.h"
#include "tools/cli/ranks/rank_set.h"

namespace warpstop::cli {
namespace {

using commands::Style;
using commands::styled;

std::string excerpt_text(const BugPlace& place) {
  std::string text;
  for (const api::SourceLine& line : place.source) {
    text += line.line == place.line
                ? fmt::format("  > {:>5}  {}\n", line.line, line.text.value_or(""))
                : styled(Style::kDim, fmt::format("    {:>5}  {}", line.line, line.text.value_or(""))) + '\n';
  }
  return text;
}

std::string places_text(const Bug& bug) {
  std::string text;
  for (const BugPlace& place : bug.places) {
    text += fmt::format("  {} {}{}\n{}", place.role ? printable(*place.role) + ':' : "in", commands::place_text(place),
                        place.by ? ", by " + commands::thread_text(*place.by) : "", excerpt_text(place));
    if (&place != &bug.places.front()) continue;
    for (const api::Place& caller : bug.callers)
      text += fmt::format("  called from {}\n", commands::place_text(caller));
  }
  return text;
}

std::string count_text(const Bug& bug) {
  constexpr size_t kMostKernelsNamed = 3;
  if (bug.kernels.empty()) return "";
  std::vector<std::string> kernels;
  for (const api::Kernel& kernel : bug.kernels) {
    if (kernels.size() < kMostKernelsNamed) kernels.push_back(commands::kernel_text(kernel));
  }
  if (const size_t more = bug.kernels.size() - kernels.size())
    kernels.push_back("and " + counted(more, "other kernel"));
  const char* bound = bug.at_least ? "at least " : "";
  const std::string launches = counted(bug.launches, "launch");
  if (bug.kind >= BugKind::kHang) return fmt::format("  Seen in {}{} of {}.\n", bound, launches, comma_list(kernels));
  return fmt::format("  Hit {}{} in {} of {}.\n", bound, counted(bug.count, "time"), launches, comma_list(kernels));
}

std::string bug_ranks_text(const Bug& bug) {
  if (!bug.ranks) return "";
  const bool names_first = bug.rank && bug.ranks->size() > 1;
  return fmt::format("  In {}.{}\n", ranks_text({bug.ranks->begin(), bug.ranks->end()}),
                     names_first ? fmt::format(" The details are from rank {}.", *bug.rank) : "");
}

/// A program of a thousand kernels must not bury its findings.
std::string list_text(std::string_view heading, const std::vector<std::string>& items) {
  constexpr size_t kMostListed = 40;
  if (items.empty()) return "";
  std::string text = fmt::format("{}:\n", heading);
  for (size_t index = 0; index < std::min(items.size(), kMostListed); ++index)
    text += prefixed_lines("  ", items[index]);
  if (items.size() > kMostListed)
    text += fmt::format("  And {} more, which --json lists.\n", items.size() - kMostListed);
  return text + '\n';
}

}  // namespace

void add_rank(RankList& ranks, std::optional<unsigned> rank) {
  if (!rank) return;
  std::vector<unsigned>& list = ranks ? *ranks : ranks.emplace();
  const auto place = std::ranges::lower_bound(list, *rank);
  if (place == list.end() || *place != *rank) list.insert(place, *rank);
}

std::string bug_text(const Bug& bug, size_t number) {
  std::string text =
      fmt::format("\n{} {}\n{}", styled(Style::kAlert, fmt::format("Finding {} ({}):", number, name_of(bug.kind))),
                  bug.message, places_text(bug));
  if (bug.launched_from) text += fmt::format("  launched from {}\n", commands::place_text(*bug.launched_from));
  if (bug.waits) text += prefixed_lines("  ", commands::groups_text(bug.waits->groups, "State", true));
  text += count_text(bug) + bug_ranks_text(bug);
  if (bug.advice) text += prefixed_lines("  ", *bug.advice);
  if (bug.may_follow) text += fmt::format("  It may follow from an earlier finding: {}.\n", *bug.may_follow);
  return text;
}

std::string summary_text(const CheckSummary& summary) {
  std::vector<std::string> kinds;
  for (const BugKind kind : summary.kinds) kinds.push_back(name_of(kind));
  const std::string ranks = summary.ranks ? " of " + ranks_text({summary.ranks->begin(), summary.ranks->end()}) : "";
  const std::string found = summary.findings == 0 ? "No findings" : counted(summary.findings, "finding");
  return fmt::format("\n{}{}{}{}{}{} in {}{} checked for {}.{}\n",
                     list_text("Known bugs in libraries, which are suppressed", summary.library_bugs),
                     list_text("Unchecked instructions", summary.unchecked), list_text("Not checked", summary.gaps),
                     list_text("Suppressions that matched nothing", summary.unused_suppressions), found,
                     summary.suppressed == 0 ? "" : fmt::format(" (and {} suppressed)", summary.suppressed),
                     counted(summary.launches, "launch"), ranks, comma_list(kinds),
                     summary.gaps.empty() ? "" : " The check is incomplete.");
}

}  // namespace warpstop::cli
