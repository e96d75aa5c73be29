#include <nlohmann/json.hpp>

#include "runtime/commands/table.h"
#include "runtime/commands/text.h"
#include "runtime/commands/values.h"
#include "runtime/control/timeline.h"
#include "runtime/expression/names.h"
#include "runtime/expression/operators.h"
#include "runtime/expression/tokens.h"
#include "support/text.h"
#include "support/words.h"

namespace warpstop::commands {
namespace {

using expression::Expression;
using expression::Value;

struct PrintSettings {
  uint64_t most_elements = expression::Format{}.most_elements;
};

Json with_warning(Json data, Viewpoint& view) {
  if (view.evaluator().spaces().changed_parameters()) {
    data["warning"] = "A thread that has already loaded this parameter goes on with the old value.";
  }
  return data;
}

std::string render_warning(const Json& data) {
  return data.contains("warning") ? fmt::format("warning: {}\n", data["warning"].get<std::string>()) : "";
}

/// What a front end needs to expand a value.
void describe_parts(const Value& value, Json& data) {
  using Kind = symbols::Type::Kind;
  const symbols::Type& type = value.type->kind == Kind::kReference ? *value.type->target : *value.type;
  if (type.kind == Kind::kStruct) data["members"] = expression::member_names(type);
  if (type.kind == Kind::kArray) data["elements"] = type.count;
  if (value.type->kind == Kind::kPointer && value.label.empty()) {
    data["pointer"] = {{"address", fmt::format("{:#x}", value.bits())},
                       {"space", expression::space_name(value.space).substr(1)},
                       {"size", type.target->size}};
  }
}

Json print_value(Session& session, std::string_view arguments, bool record) {
  const char letter = take_format_letter(arguments);
  Viewpoint view(session);
  const Value value = view.evaluate(parse_expression(record && arguments.empty() ? "$" : arguments));
  expression::Format format = view.format(letter);
  format.pointer_type = true;
  Json data = with_warning(Viewpoint::describe(value, format), view);
  if (record) {
    std::vector<Value>& history = session.debugger().history().values;
    history.push_back(value);
    data["history"] = history.size();
  }
  return data;
}

std::string render_value(const Json& data) {
  const std::string name = data.contains("history") ? fmt::format("${}", data["history"].get<uint64_t>()) : "";
  return render_warning(data) + fmt::format("{}{}{}\n", styled(Style::kVariable, name), name.empty() ? "" : " = ",
                                            data["value"].get<std::string>());
}

Json assign_value(Session& session, std::string_view arguments) {
  const Expression assignment = parse_expression(arguments);
  const expression::Syntax& root = assignment.root();
  if (root.kind != expression::Syntax::Kind::kAssign && root.text != ",") {
    throw expression::error_at(arguments, root.position, "This is not an assignment: write NAME = VALUE.");
  }
  Viewpoint view(session);
  return with_warning(Viewpoint::describe(view.evaluate(assignment), view.format()), view);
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
    if (variable.role != role) continue;
    Json one;
    try {
      one = Viewpoint::describe(view.evaluator().evaluate(variable, view.thread(), view.frame()), view.format());
    } catch (const Error& error) {
      one = {{"type", printable(symbols::type_name(*variable.type))},
             {"value", fmt::format("<error: {}>", error.what())},
             {"error", error.what()}};
    }
    one["name"] = printable(variable.name);
    variables.push_back(std::move(one));
  }
  return {{"variables", std::move(variables)}, {"complete", symbols.level() == symbols::DebugLevel::kFull}};
}

std::string render_variables(const Json& data, std::string_view none) {
  std::string text;
  for (const Json& variable : data["variables"]) {
    text += fmt::format("{} = {}\n", styled(Style::kVariable, variable["name"].get<std::string>()),
                        variable["value"].get<std::string>());
  }
  if (!text.empty()) return text;
  return fmt::format("No {}{}\n", none,
                     data["complete"].get<bool>() ? "." : " are recorded: the kernel was built without -G.");
}

/// The operand that a text ends with: `a[i].b` of `x + a[i].b`.
std::string_view last_operand(std::string_view text) {
  size_t start = text.size();
  for (int depth = 0; start > 0; --start) {
    const char c = text[start - 1];
    if (c == ')' || c == ']') {
      ++depth;
    } else if (depth > 0) {
      depth -= c == '(' || c == '[' ? 1 : 0;
    } else if (text.substr(0, start).ends_with("->")) {
      --start;
    } else if (!expression::is_name_character(c) && c != '.' && c != '$' && c != ':') {
      break;
    }
  }
  return text.substr(start);
}

}  // namespace

Viewpoint::Viewpoint(Session& session) : session_(session) {
  expression::History* history = &session.debugger().history();
  if (!session.is_stopped()) {
    evaluator_ = std::make_unique<expression::Evaluator>(history);
    return;
  }
  control::Target& target = session.target();
  thread_ = target.focus();
  frame_ = target.frame();
  evaluator_ = std::make_unique<expression::Evaluator>(target.symbols(), target.stop(), target.timeline(),
                                                       *target.launch().module, history);
}

expression::Format Viewpoint::format(char letter) {
  return {.letter = letter,
          .most_elements = session_.state<PrintSettings>().most_elements,
          .spaces = session_.is_stopped() ? &evaluator_->spaces() : nullptr,
          .thread = thread_};
}

Json Viewpoint::describe(const Value& value, const expression::Format& format) {
  Json data{{"type", printable(symbols::type_name(*value.type))}, {"value", expression::format_value(value, format)}};
  if (value.unavailable.empty()) {
    describe_parts(value, data);
  } else {
    data["unavailable"] = value.unavailable;
  }
  return data;
}

std::string_view take_format(std::string_view& arguments) {
  return arguments.starts_with('/') ? take_word(arguments).substr(1) : "";
}

char take_format_letter(std::string_view& arguments) {
  const std::string_view letters = take_format(arguments);
  if (letters.empty()) return 0;
  if (letters.size() > 1 || expression::kFormatLetters.find(letters[0]) == std::string_view::npos) {
    throw Error("Undefined output format \"{}\": use one letter of {}.", printable(letters),
                expression::kFormatLetters);
  }
  return letters[0];
}

Expression parse_expression(std::string_view text) {
  if (text.empty()) throw Error("Argument required (an expression).");
  return Expression::parse(text);
}

std::vector<std::string> complete_expression(Session& session, std::string_view arguments) {
  Viewpoint view(session);
  const std::string_view before = arguments.substr(0, arguments.size() - last_word(arguments).size());
  if (const size_t symbol = before.ends_with("->") ? 2 : before.ends_with('.') ? 1 : 0; symbol != 0) {
    try {
      const Expression whole = Expression::parse(last_operand(before.substr(0, before.size() - symbol)));
      symbols::TypeRef type = view.evaluator().type_of(whole, view.thread(), view.frame());
      while (type->target) type = type->target;
      return expression::member_names(*type);
    } catch (const Error&) {
      return {};
    }
  }
  std::vector<std::string> names = view.evaluator().names(view.frame().scope, view.frame().pc).all();
  std::ranges::move(expression::function_names(), std::back_inserter(names));
  for (const auto& variable : session.debugger().history().variables) names.push_back(variable.first);
  names.emplace_back("$pc");
  return names;
}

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
             .render = render_warning,
             .complete = complete_expression});
  table.add({.name = "set",
             .topic = Topic::kValues,
             .usage = "TARGET = EXPR",
             .summary = "The same as set variable.",
             .run = assign_without_var,
             .render = render_warning});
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
