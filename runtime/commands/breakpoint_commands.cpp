#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "runtime/commands/breakpoint_data.h"
#include "runtime/commands/catch_reports.h"
#include "runtime/commands/events.h"
#include "runtime/commands/locations.h"
#include "runtime/commands/places.h"
#include "runtime/commands/table.h"
#include "runtime/commands/text.h"
#include "support/text.h"
#include "support/words.h"

namespace warpstop::commands {
namespace {

using control::Breakpoint;

uint32_t breakpoint_number(Session& session, std::string_view word) {
  const auto number = static_cast<uint32_t>(parse_number(word, "A breakpoint number"));
  return session.debugger().breakpoint(number).number;
}

/// The breakpoints in a list such as `1 3-5`, or all if it is empty. A number must exist; a range may have gaps.
std::set<uint32_t> chosen_breakpoints(Session& session, std::string_view list) {
  std::set<uint32_t> numbers;
  const auto add_range = [&](uint64_t first, uint64_t last) {
    for (const auto& [number, breakpoint] : session.debugger().breakpoints()) {
      if (number >= first && number <= last) numbers.insert(number);
    }
  };
  if (list.empty()) add_range(0, UINT32_MAX);
  for (std::string_view word = take_word(list); !word.empty(); word = take_word(list)) {
    const size_t dash = word.find('-', 1);
    if (dash == std::string_view::npos) {
      numbers.insert(breakpoint_number(session, word));
      continue;
    }
    const uint64_t first = parse_number(word.substr(0, dash), "A breakpoint number");
    const uint64_t last = parse_number(word.substr(dash + 1), "A breakpoint number");
    if (last < first) throw Error("The range {} runs backwards.", word);
    add_range(first, last);
  }
  return numbers;
}

Json add_breakpoint(Session& session, std::string_view arguments, bool temporary) {
  const auto [where, condition] = split_condition(arguments);
  Breakpoint breakpoint{.location = read_location(session, where), .temporary = temporary};
  if (condition) breakpoint.condition = read_condition(session, *condition, breakpoint);
  return breakpoint_data(session, session.debugger().add_breakpoint(std::move(breakpoint)));
}

std::string render_added(const Json& data) {
  const std::string title =
      fmt::format("{} {}", data["temporary"] == true ? "Temporary breakpoint" : "Breakpoint", data.value("number", 0U));
  if (data["pending"] == true) {
    return fmt::format("{} ({}) pending.{}\n", title, data.value("location", ""),
                       miss_text({data.value("reason", ""), data.value("near", std::vector<std::string>())}));
  }
  const Json& site = data["sites"][0];
  const std::string line = line_text(site);
  const size_t count = data.value("site_count", size_t{0});
  return fmt::format("{} at {}{}.{}\n", title, styled(Style::kAddress, printable(site.value("pc", ""))),
                     line.empty() ? "" : ": " + line, count == 1 ? "" : fmt::format(" ({} locations)", count));
}

Json list_breakpoints(Session& session, std::string_view arguments) {
  Json list = Json::array();
  for (const uint32_t number : chosen_breakpoints(session, arguments)) {
    list.push_back(breakpoint_data(session, session.debugger().breakpoint(number)));
  }
  return {{"breakpoints", std::move(list)}};
}

void add_breakpoint_rows(Rows& rows, const Json& data) {
  const auto note = [&](const std::string& text) { rows.push_back({"", text}); };
  const auto address = [](const Json& site) { return styled(Style::kAddress, printable(site.value("pc", ""))); };
  const Json& sites = data["sites"];
  const bool single = sites.size() == 1;
  rows.push_back({data["number"].dump(), data["temporary"] == true ? "del" : "keep",
                  data["enabled"] == true ? "y" : "n",
                  single                    ? address(sites[0])
                  : data["pending"] == true ? "<PENDING>"
                  : sites.empty()           ? watched_address_text(data)
                                            : "<MULTIPLE>",
                  single ? "in " + place_text(sites[0]) : data.value("location", "")});
  if (data.contains("condition")) note("stop only if " + printable(data.value("condition", "")));
  if (data["hits"] != 0) note("breakpoint already hit " + counted(data["hits"].get<uint64_t>(), "time"));
  if (data["ignore"] != 0) note("ignore next " + counted(data["ignore"].get<uint64_t>(), "hit"));
  for (const Json& line : data["commands"]) note("  " + printable(line.get<std::string>()));
  for (size_t i = 0; i < sites.size() && !single; ++i) {
    rows.push_back({fmt::format("{}.{}", data.value("number", 0U), i + 1), "", "", address(sites[i]),
                    "in " + place_text(sites[i])});
  }
  if (const size_t more = data.value("site_count", size_t{0}) - sites.size()) note(fmt::format("and {} more", more));
}

std::string render_breakpoints(const Json& data) {
  if (data["breakpoints"].empty()) return "No breakpoints.\n";
  Rows rows{{"Num", "Disp", "Enb", "Address", "What"}};
  for (const Json& each : data["breakpoints"]) add_breakpoint_rows(rows, each);
  return columns(rows);
}

Json delete_breakpoints(Session& session, std::string_view arguments) {
  const std::set<uint32_t> numbers = chosen_breakpoints(session, arguments);
  for (const uint32_t number : numbers) session.debugger().delete_breakpoint(number);
  return {{"numbers", numbers}};
}

/// Whether a breakpoint was set with these words, or is bound at a place that they name.
bool is_at(Session& session, const Breakpoint& breakpoint, const control::Location& location) {
  for (const auto& [id, module] : session.debugger().modules()) {
    const auto own = breakpoint.sites.find(id);
    if (own == breakpoint.sites.end()) continue;
    for (const symbols::Site& named : control::resolve(location, module->symbols()).sites) {
      const auto is_named = [&](const symbols::Site& site) { return site.scope.address == named.scope.address; };
      if (std::ranges::any_of(own->second, is_named)) return true;
    }
  }
  return breakpoint.location.text() == location.text();
}

Json clear_breakpoints(Session& session, std::string_view arguments) {
  const control::Location location = read_location(session, arguments);
  std::vector<uint32_t> numbers;
  for (const auto& [number, breakpoint] : session.debugger().breakpoints()) {
    if (is_at(session, breakpoint, location)) numbers.push_back(number);
  }
  if (numbers.empty()) throw Error("No breakpoint at {}.", location.text());
  for (const uint32_t number : numbers) session.debugger().delete_breakpoint(number);
  return {{"numbers", numbers}};
}

std::string render_cleared(const Json& data) {
  std::string text = data["numbers"].size() == 1 ? "Deleted breakpoint" : "Deleted breakpoints";
  for (const Json& number : data["numbers"]) text += ' ' + number.dump();
  return text + '\n';
}

template <bool kEnabled>
Json set_enabled(Session& session, std::string_view arguments) {
  const std::set<uint32_t> numbers = chosen_breakpoints(session, arguments);
  for (const uint32_t number : numbers) {
    session.debugger().change_breakpoint(number, [](Breakpoint& breakpoint) { breakpoint.enabled = kEnabled; });
  }
  return {{"numbers", numbers}};
}

Json set_condition(Session& session, std::string_view arguments) {
  const uint32_t number = breakpoint_number(session, take_word(arguments));
  session.debugger().change_breakpoint(number, [&](Breakpoint& breakpoint) {
    breakpoint.condition = arguments.empty() ? nullptr : read_condition(session, arguments, breakpoint);
  });
  return breakpoint_data(session, session.debugger().breakpoint(number));
}

std::string render_condition(const Json& data) {
  return data.contains("condition") ? "" : fmt::format("Breakpoint {} now unconditional.\n", data.value("number", 0U));
}

Json set_ignore_count(Session& session, std::string_view arguments) {
  const uint32_t number = breakpoint_number(session, take_word(arguments));
  const uint64_t count = parse_number(arguments, "The count", UINT64_MAX);
  session.debugger().change_breakpoint(number, [&](Breakpoint& breakpoint) { breakpoint.ignore = count; });
  return {{"number", number}, {"ignore", count}};
}

std::string render_ignore_count(const Json& data) {
  const auto count = data["ignore"].get<uint64_t>();
  if (count == 0) return fmt::format("Will stop next time breakpoint {} is reached.\n", data.value("number", 0U));
  return fmt::format("Will ignore next {} of breakpoint {}.\n", counted(count, "crossing"), data.value("number", 0U));
}

Json set_commands(Session& session, std::string_view arguments) {
  const auto take_line = [&] {
    const std::string_view line = arguments.substr(0, arguments.find('\n'));
    arguments.remove_prefix(std::min(arguments.size(), line.size() + 1));
    return line;
  };
  const std::string_view list = take_line();
  if (list.empty() && session.debugger().last_breakpoint() == 0) throw Error("No breakpoints specified.");
  const std::set<uint32_t> numbers =
      chosen_breakpoints(session, list.empty() ? std::to_string(session.debugger().last_breakpoint()) : list);
  std::vector<std::string> lines;
  while (!arguments.empty()) {
    const std::string& line = lines.emplace_back(take_line());
    if (line != "silent") command_table().find(line);  // a misspelt command is better found now than at a stop
  }
  for (const uint32_t number : numbers) {
    session.debugger().change_breakpoint(number, [&](Breakpoint& breakpoint) { breakpoint.commands = lines; });
  }
  return {{"numbers", numbers}, {"commands", lines}};
}

std::vector<std::string> complete_breakpoint(Session& session, std::string_view) {
  std::vector<std::string> numbers;
  for (const auto& [number, breakpoint] : session.debugger().breakpoints()) numbers.push_back(std::to_string(number));
  return numbers;
}

void add_breakpoint_setters(Table& table) {
  table.add({.name = "break",
             .aliases = {"b", "br"},
             .topic = Topic::kBreakpoints,
             .usage = "[LOCATION] [if EXPR]",
             .summary = "Stop at a place in a kernel.",
             .help =
                 "LOCATION is FILE:LINE, LINE, FUNCTION or FUNCTION+0xOFFSET; with none, it is where the selected\n"
                 "frame is. It binds in every module, instantiation and inlined copy, and is pending until a module\n"
                 "has it. A line with no code stands for the next line of its function that has some.\n"
                 "A pattern, such as `*gemm*`, stands for each kernel whose name it fits.\n"
                 "In a stop, +N and -N count lines from the selected frame's.\n"
                 "The GPU tests EXPR in each thread, so a false condition causes no stop. You are told if only the\n"
                 "host can test it. A condition that fails, as on a bad address, stops and says why.\n"
                 "Where its names exist at only some of a kernel's places, it stops at those, and names the others.\n"
                 "One stop reports all the threads that hit a breakpoint before the kernel had left the GPU.",
             .run = [](Session& session, std::string_view text) { return add_breakpoint(session, text, false); },
             .render = render_added,
             .complete = complete_location});
  table.add({.name = "tbreak",
             .aliases = {"tb"},
             .topic = Topic::kBreakpoints,
             .usage = "[LOCATION] [if EXPR]",
             .summary = "Set a breakpoint that is deleted at its first stop.",
             .run = [](Session& session, std::string_view text) { return add_breakpoint(session, text, true); },
             .render = render_added,
             .complete = complete_location});
  table.add({.name = "condition",
             .aliases = {"cond"},
             .topic = Topic::kBreakpoints,
             .usage = "NUMBER [EXPR]",
             .summary = "Set or remove a breakpoint's condition.",
             .run = set_condition,
             .render = render_condition,
             .complete = complete_breakpoint});
  table.add({.name = "ignore",
             .topic = Topic::kBreakpoints,
             .usage = "NUMBER COUNT",
             .summary = "Do not stop for a breakpoint's next COUNT hits.",
             .help = "Each thread that hits counts once, so a whole warp uses up 32. The host does the counting: a\n"
                     "condition is far quicker.",
             .run = set_ignore_count,
             .render = render_ignore_count,
             .complete = complete_breakpoint});
  table.add({.name = "commands",
             .topic = Topic::kBreakpoints,
             .usage = "[NUMBER...]",
             .summary = "Give the commands to run when a breakpoint stops.",
             .help =
                 "The commands follow, one a line, up to a line that says `end`. With no NUMBER they are for the\n"
                 "newest breakpoint. They run once a stop, with the focus on a thread that hit. A first line `silent`\n"
                 "hides the stop. A command that resumes ends the list, and takes effect only if every breakpoint\n"
                 "that was hit has one.",
             .run = set_commands,
             .complete = complete_breakpoint,
             .flow = Flow::kTakesLines});
}

}  // namespace

void add_breakpoint_commands(Table& table) {
  add_breakpoint_setters(table);
  table.add({.name = "delete",
             .aliases = {"d", "delete breakpoints"},
             .topic = Topic::kBreakpoints,
             .usage = "[NUMBER...]",
             .summary = "Delete some breakpoints, or all.",
             .help = "Here and in the other lists of numbers, `2-5` is a range.",
             .run = delete_breakpoints,
             .complete = complete_breakpoint});
  table.add({.name = "clear",
             .topic = Topic::kBreakpoints,
             .usage = "[LOCATION]",
             .summary = "Delete the breakpoints at a place, or where the selected frame is.",
             .run = clear_breakpoints,
             .render = render_cleared,
             .complete = complete_location});
  table.add({.name = "enable",
             .aliases = {"enable breakpoints"},
             .topic = Topic::kBreakpoints,
             .usage = "[NUMBER...]",
             .summary = "Enable some breakpoints, or all.",
             .run = set_enabled<true>,
             .complete = complete_breakpoint});
  table.add({.name = "disable",
             .aliases = {"dis", "disa", "disable breakpoints"},
             .topic = Topic::kBreakpoints,
             .usage = "[NUMBER...]",
             .summary = "Disable some breakpoints, or all.",
             .run = set_enabled<false>,
             .complete = complete_breakpoint});
  table.add({.name = "info breakpoints",
             .aliases = {"info b"},
             .topic = Topic::kBreakpoints,
             .usage = "[NUMBER...]",
             .summary = "List the breakpoints, with their places and hit counts.",
             .help = "Each thread that reaches a breakpoint with its condition true is one hit.",
             .run = list_breakpoints,
             .render = render_breakpoints,
             .complete = complete_breakpoint});
}

}  // namespace warpstop::commands
