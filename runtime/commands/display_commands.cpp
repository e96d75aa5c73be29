#include <nlohmann/json.hpp>

#include "runtime/commands/table.h"
#include "runtime/commands/text.h"
#include "runtime/commands/values.h"
#include "support/text.h"
#include "support/words.h"

namespace warpstop::commands {
namespace {

struct Displays {
  struct Display {
    char letter;
    expression::Expression expression;
  };
  std::map<uint32_t, Display> by_number;
  uint32_t last_number = 0;
};

/// Null where its names mean nothing, as outside the function that they belong to.
Json show_display(Session& session, uint32_t number, const Displays::Display& display) {
  Viewpoint view(session);
  Json data;
  try {
    view.evaluator().type_of(display.expression, view.thread(), view.frame());
  } catch (const Error&) {
    return data;
  }
  try {
    if (display.letter == 'i' || display.letter == 's') {
      data["memory"] = examine_memory(session, fmt::format("/{} {}", display.letter, display.expression.text()));
    } else {
      expression::Format format = view.format(display.letter);
      format.pointer_type = true;
      data = Viewpoint::describe(view.evaluate(display.expression), format);
    }
  } catch (const Error& error) {
    data = {{"value", fmt::format("<error: {}>", error.what())}, {"error", error.what()}};
  }
  data["number"] = number;
  data["expression"] = printable(display.expression.text());
  if (display.letter != 0) data["format"] = std::string(1, display.letter);
  return data;
}

Json show_displays(Session& session) {
  Json shown;
  for (const auto& [number, display] : session.state<Displays>().by_number) {
    if (Json one = show_display(session, number, display); !one.is_null()) shown.push_back(std::move(one));
  }
  return shown;
}

std::string display_title(const Json& display) {
  return (display.contains("format") ? "/" + display["format"].get<std::string>() + " " : "") +
         styled(Style::kVariable, display["expression"].get<std::string>());
}

std::string render_displays(const Json& displays) {
  std::string text;
  for (const Json& display : displays) {
    const auto number = display["number"].get<uint32_t>();
    text += display.contains("memory")
                ? fmt::format("{}: x{}\n{}", number, display_title(display), render_memory(display["memory"]))
                : fmt::format("{}: {} = {}\n", number, display_title(display), display["value"].get<std::string>());
  }
  return text;
}

Json add_display(Session& session, std::string_view arguments) {
  Json data{{"displays", Json::array()}};
  if (arguments.empty()) {
    if (Json shown = show_displays(session); !shown.is_null()) data["displays"] = std::move(shown);
    return data;
  }
  const bool instruction = arguments.starts_with("/i");
  if (instruction) arguments = trim(arguments.substr(2));
  const char letter = instruction ? 'i' : take_format_letter(arguments);
  const Displays::Display display{letter, parse_expression(arguments)};
  Displays& displays = session.state<Displays>();
  if (session.is_stopped()) {
    Viewpoint view(session);
    view.evaluator().type_of(display.expression, view.thread(), view.frame());  // throws if it means nothing here
    data["displays"].push_back(show_display(session, displays.last_number + 1, display));
  }
  displays.by_number.emplace(++displays.last_number, display);
  data["number"] = displays.last_number;
  return data;
}

Json remove_displays(Session& session, std::string_view arguments) {
  auto kept = arguments.empty() ? decltype(Displays::by_number){} : session.state<Displays>().by_number;
  while (!arguments.empty()) {
    const uint64_t number = parse_number(take_word(arguments), "display number");
    if (kept.erase(number) == 0) throw Error("No display number {}.", number);
  }
  session.state<Displays>().by_number = std::move(kept);
  return Json::object();
}

Json list_displays(Session& session, std::string_view /*arguments*/) {
  Json all = Json::array();
  for (const auto& [number, display] : session.state<Displays>().by_number) {
    all.push_back({{"number", number}, {"expression", printable(display.expression.text())}});
    if (display.letter != 0) all.back()["format"] = std::string(1, display.letter);
  }
  return {{"displays", std::move(all)}};
}

std::string render_display_list(const Json& data) {
  if (data["displays"].empty()) return "There are no auto-display expressions now.\n";
  Rows rows{{"Num", "Expression"}};
  for (const Json& display : data["displays"]) rows.push_back({display["number"].dump() + ":", display_title(display)});
  return "Auto-display expressions now in effect:\n" + columns(rows);
}

}  // namespace

void add_display_commands(Table& table) {
  table.add({.name = "display",
             .aliases = {"disp"},
             .topic = Topic::kValues,
             .usage = "[/FORMAT] [EXPR]",
             .summary = "Show an expression at each stop where its names are in scope.",
             .help = "FORMAT is as for print, or i or s as for x. With no EXPR, show all of them now.",
             .run = add_display,
             .render = [](const Json& data) { return render_displays(data["displays"]); },
             .complete = complete_expression});
  table.add({.name = "undisplay",
             .aliases = {"delete display"},
             .topic = Topic::kValues,
             .usage = "[NUMBER...]",
             .summary = "Remove some displays, or all.",
             .run = remove_displays});
  table.add({.name = "info display",
             .topic = Topic::kValues,
             .summary = "List the displays.",
             .run = list_displays,
             .render = render_display_list});
  table.add(StopDetail{"displays", show_displays, render_displays});
}

}  // namespace warpstop::commands
