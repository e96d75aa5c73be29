#include "runtime/commands/values.h"

#include <nlohmann/json.hpp>

#include "runtime/commands/text.h"
#include "runtime/control/timeline.h"
#include "runtime/expression/classes.h"
#include "runtime/expression/names.h"
#include "runtime/expression/operators.h"
#include "runtime/expression/tokens.h"
#include "support/text.h"
#include "support/words.h"

namespace warpstop::commands {
namespace {

using expression::Expression;
using expression::Value;

/// What a front end needs to expand a value.
void describe_parts(const Value& value, Json& data) {
  using TypeKind = symbols::Type::Kind;
  const symbols::Type& type = value.type->kind == TypeKind::kReference ? *value.type->target : *value.type;
  if (type.kind == TypeKind::kStruct) data["members"] = expression::member_names(type);
  if (type.kind == TypeKind::kArray) data["elements"] = type.count;
  if (value.type->kind == TypeKind::kPointer && value.label.empty()) {
    data["pointer"] = {{"address", fmt::format("{:#x}", value.bits())},
                       {"space", expression::space_name(value.space).substr(1)},
                       {"size", type.target->size}};
  }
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

Json Viewpoint::describe(const symbols::Variable& variable, const symbols::Frame& frame,
                         const expression::Format& format) {
  Json data;
  try {
    data = describe(evaluator_->evaluate(variable, thread_, frame), format);
  } catch (const Error& error) {
    data = {{"type", printable(symbols::type_name(*variable.type))},
            {"value", fmt::format("<error: {}>", error.what())},
            {"error", error.what()}};
  }
  data["name"] = printable(variable.name);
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

}  // namespace warpstop::commands
