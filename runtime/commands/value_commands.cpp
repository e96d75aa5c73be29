#include <nlohmann/json.hpp>

#include "runtime/commands/table.h"
#include "runtime/commands/text.h"
#include "runtime/commands/values.h"
#include "runtime/expression/names.h"
#include "runtime/expression/tokens.h"
#include "runtime/symbols/missing_variables.h"
#include "support/text.h"
#include "support/words.h"

namespace warpstop::commands {
namespace {

using expression::Expression;
using expression::Value;

Json print_value(Session& session, std::string_view arguments, bool record) {
  const char letter = take_format_letter(arguments);
  Viewpoint view(session);
  const Value value = view.evaluate(parse_expression(record && arguments.empty() ? "$" : arguments));
  expression::Format format = view.format(letter);
  format.pointer_type = true;
  Json data = Viewpoint::describe(value, format);
  if (record) {
    std::vector<Value>& history = session.debugger().history().values;
    history.push_back(value);
    data["history"] = history.size();
  }
  return data;
}

std::string render_value(const Json& data) {
  const std::string name = data.contains("history") ? fmt::format("${}", data["history"].get<uint64_t>()) : "";
  return fmt::format("{}{}{}\n", styled(Style::kVariable, name), name.empty() ? "" : " = ",
                     data["value"].get<std::string>());
}

Json assign_value(Session& session, std::string_view arguments) {
  const Expression assignment = parse_expression(arguments);
  const expression::Syntax& root = assignment.root();
  if (root.kind != expression::Syntax::Kind::kAssign && root.text != ",") {
    throw expression::error_at(arguments, root.position, "This is not an assignment: write NAME = VALUE.");
  }
  Viewpoint view(session);
  return Viewpoint::describe(view.evaluate(assignment), view.format());
}

/// gdb lets `var` go unsaid, so this also gets every setting that was misspelt.
Json assign_without_var(Session& session, std::string_view arguments) {
  if (arguments.find('=') != arguments.npos) return assign_value(session, arguments);
  if (arguments.empty()) throw Error("\"set\" needs a setting or an assignment. Try \"help set\".");
  std::string group = "set";
  std::string_view word = take_word(arguments);
  if (const std::string longer = fmt::format("set {}", word); !command_table().words_after(longer).empty()) {
    group = longer;
    word = take_word(arguments);
  }
  const std::string offer = did_you_mean(near_names(word, command_table().words_after(group)));
  throw Error("Undefined {} command: \"{}\".{}", group, printable(word), offer.empty() ? " Try \"help\"." : offer);
}

Json set_print_elements(Session& session, std::string_view arguments) {
  const uint64_t limit = arguments == "unlimited" ? 0 : parse_number(arguments, "number of elements");
  session.state<PrintSettings>().most_elements = limit == 0 ? expression::kLargestValue : limit;
  return {{"elements", limit}};
}

Json type_of_expression(Session& session, std::string_view arguments, bool expand) {
  Viewpoint view(session);
  const symbols::TypeRef type = view.evaluator().type_of(parse_expression(arguments), view.thread(), view.frame());
  return {{"type", expand ? expression::describe_type(type) : printable(symbols::type_name(*type))},
          {"size", type->size}};
}

std::string render_type(const Json& data) { return fmt::format("type = {}\n", data["type"].get<std::string>()); }

Json list_variables(Session& session, std::string_view arguments, symbols::Variable::Role role) {
  if (!arguments.empty()) throw Error("This command takes no arguments. To see one variable, use \"print\".");
  const symbols::Symbols& symbols = session.target().symbols();
  Viewpoint view(session);
  Json variables = Json::array();
  for (const symbols::Variable& variable : symbols.variables_in(view.frame().scope)) {
    if (variable.role == role) variables.push_back(view.describe(variable, view.frame(), view.format()));
  }
  const std::string_view reason = symbols::why_no_variables(symbols);
  Json data{{"variables", std::move(variables)}, {"complete", reason.empty()}};
  if (!reason.empty()) data["reason"] = reason;
  return data;
}

std::string render_variables(const Json& data, std::string_view none) {
  std::string text;
  for (const Json& variable : data["variables"]) {
    text += fmt::format("{} = {}\n", styled(Style::kVariable, variable["name"].get<std::string>()),
                        variable["value"].get<std::string>());
  }
  if (!text.empty()) return text;
  if (!data.contains("reason")) return fmt::format("No {}.\n", none);
  return fmt::format("No {} are recorded. {}\n", none, data.value("reason", ""));
}

}  // namespace

void add_value_commands(Table& table) {
  using Role = symbols::Variable::Role;
  table.add({.name = "print",
             .aliases = {"p", "inspect"},
             .topic = Topic::kValues,
             .usage = "[/FORMAT] [EXPR]",
             .summary = "Show the value of an expression in the focus thread.",
             .help = "EXPR is C, with threadIdx and its kin, $R4, $P0, $UR4, $pc, a[i]@n, casts such as\n"
                     "(@shared float*)0x400, and earlier results as $1, $2 and so on.\n"
                     "FORMAT is x (hex), z (padded hex), d, u, o, t (binary), c (character), a (address) or f (float).",
             .repeat = Repeat::kSame,
             .run = [](Session& session, std::string_view arguments) { return print_value(session, arguments, true); },
             .render = render_value,
             .complete = complete_expression});
  table.add({.name = "output",
             .topic = Topic::kValues,
             .usage = "[/FORMAT] EXPR",
             .summary = "Like print, but show only the value, and keep it out of the history.",
             .run = [](Session& session, std::string_view arguments) { return print_value(session, arguments, false); },
             .render = render_value,
             .complete = complete_expression});
  table.add({.name = "set variable",
             .topic = Topic::kValues,
             .usage = "TARGET = EXPR",
             .summary = "Change a variable, a register or memory.",
             .help =
                 "The kernel resumes with the new value. A kernel parameter that the code never assigns is one value\n"
                 "for all threads. $NAME makes a variable of the debugger's own.",
             .run = assign_value,
             .complete = complete_expression});
  table.add({.name = "set",
             .topic = Topic::kValues,
             .usage = "TARGET = EXPR",
             .summary = "The same as set variable.",
             .run = assign_without_var});
  table.add({.name = "set print elements",
             .topic = Topic::kValues,
             .usage = "N|unlimited",
             .summary = "Limit the elements of arrays and strings that are shown (200 at first).",
             .run = set_print_elements});
  table.add({.name = "whatis",
             .topic = Topic::kValues,
             .usage = "EXPR|TYPE",
             .summary = "Show the name of an expression's type.",
             .run = [](Session& session,
                       std::string_view arguments) { return type_of_expression(session, arguments, false); },
             .render = render_type,
             .complete = complete_expression});
  table.add(
      {.name = "ptype",
       .topic = Topic::kValues,
       .usage = "EXPR|TYPE",
       .summary = "Show a type with its members.",
       .run = [](Session& session, std::string_view arguments) { return type_of_expression(session, arguments, true); },
       .render = render_type,
       .complete = complete_expression});
  table.add({.name = "info locals",
             .topic = Topic::kValues,
             .summary = "Show the selected frame's local variables.",
             .run = [](Session& session,
                       std::string_view arguments) { return list_variables(session, arguments, Role::kLocal); },
             .render = [](const Json& data) { return render_variables(data, "locals"); }});
  table.add({.name = "info args",
             .topic = Topic::kValues,
             .summary = "Show the selected frame's arguments.",
             .help = "Without -G only a kernel's are known, as arg0, arg1 and so on.",
             .run = [](Session& session,
                       std::string_view arguments) { return list_variables(session, arguments, Role::kParameter); },
             .render = [](const Json& data) { return render_variables(data, "arguments"); }});
}

}  // namespace warpstop::commands
