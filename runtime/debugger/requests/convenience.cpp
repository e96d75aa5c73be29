#include "runtime/debugger/requests/convenience.h"

#include <cmath>

#include "runtime/expression/names.h"
#include "runtime/expression/tokens.h"
#include "support/words.h"

namespace warpstop::debugger {
namespace {

/// An expression for the same number or address that needs no debug information. None for any other value.
api::Text portable_literal(const expression::Value& value) {
  const symbols::Type& type = *value.type;
  if (!value.unavailable.empty() || !type.is_scalar() || type.size > sizeof(uint64_t)) return std::nullopt;
  if (type.kind == symbols::Type::Kind::kPointer) {
    const bool is_plain = value.space == expression::Space::kGeneric;
    return fmt::format("({} {}*){:#x}", is_plain ? "" : expression::space_name(value.space),
                       symbols::builtin_type(type.target->name) ? type.target->name : "void", value.bits());
  }
  const symbols::TypeRef plain =
      type.is_floating() ? symbols::float_type(8) : symbols::integer_type(type.size, type.is_signed);
  const std::string& name = symbols::builtin_type(type.name) ? type.name : plain->name;
  if (type.is_integral()) return fmt::format("({}){:#x}ULL", name, value.bits());
  const auto number = static_cast<double>(expression::number_in(value));
  if (std::isfinite(number)) return fmt::format("({}){:.17e}", name, number);
  return fmt::format("({}){}{}", name, std::signbit(number) ? "-" : "", std::isnan(number) ? "NAN" : "INFINITY");
}

void announce_variable(Session& session, const std::string& name) {
  const auto variable = session.history.variables.find(name);
  if (!session.announces_numbers || variable == session.history.variables.end()) return;
  if (const api::Text literal = portable_literal(variable->second)) {
    session.reporter.publish(api::Assigned{name, *literal});
  }
}

void announce_assignments(Session& session, const expression::Syntax& syntax) {
  using Kind = expression::Syntax::Kind;
  if (syntax.kind == Kind::kAssign && syntax.operands[0].kind == Kind::kDollar) {
    announce_variable(session, syntax.operands[0].text);
  }
  for (const expression::Syntax& operand : syntax.operands) announce_assignments(session, operand);
}

size_t uses_of_variable(const expression::Syntax& syntax, const std::string& name) {
  size_t uses = syntax.kind == expression::Syntax::Kind::kDollar && syntax.text == name ? 1 : 0;
  for (const expression::Syntax& operand : syntax.operands) uses += uses_of_variable(operand, name);
  return uses;
}

/// Whether a variable is in an operand that C may leave unevaluated.
bool is_used_conditionally(const expression::Syntax& syntax, const std::string& name) {
  using Kind = expression::Syntax::Kind;
  const bool chooses = syntax.kind == Kind::kChoice || syntax.text == "&&" || syntax.text == "||";
  for (size_t index = 0; index < syntax.operands.size(); ++index) {
    const expression::Syntax& operand = syntax.operands[index];
    if (uses_of_variable(operand, name) == 0) continue;
    return (chooses && index > 0) || syntax.kind == Kind::kSizeof || is_used_conditionally(operand, name);
  }
  return false;
}

}  // namespace

std::string SteppingExpression::take_steps(std::string_view text) {
  std::string rest(text);
  const auto take_operator = [&](size_t at, const std::string& name, bool comes_first) {
    if (at > rest.size() || (rest.compare(at, 2, "++") != 0 && rest.compare(at, 2, "--") != 0)) return;
    steps_.push_back({name, rest[at], comes_first});
    rest.replace(at, 2, "  ");
  };
  for (size_t start = rest.find('$'); start != rest.npos; start = rest.find('$', start + 1)) {
    size_t end = start + 1;
    while (end < rest.size() && expression::is_name_character(rest[end])) ++end;
    const std::string name = rest.substr(start, end - start);
    if (!expression::is_convenience_name(name)) continue;
    // In `++$p[1]` it is the element that would be stepped.
    const std::string_view after = trim(std::string_view(rest).substr(end));
    const bool is_whole = !after.starts_with('[') && !after.starts_with('.') && !after.starts_with("->");
    if (start >= 2 && is_whole) take_operator(start - 2, name, true);
    take_operator(end, name, false);
  }
  return rest;
}

expression::Value SteppingExpression::evaluate(Session& session, Viewpoint& view) const {
  for (const Step& step : steps_) {
    if (uses_of_variable(root(), step.name) == 1 && !is_used_conditionally(root(), step.name)) continue;
    throw Error("{0}{1}{1} cannot be used after &&, || or ?, nor beside another {0}. Give \"set {0}{1}{1}\" by itself.",
                step.name, step.sign);
  }
  const auto take = [&](bool first) {
    for (const Step& step : steps_) {
      if (step.comes_first != first) continue;
      const expression::Expression next = parse_expression(fmt::format("{} {} 1", step.name, step.sign));
      set_convenience(session, step.name, view.evaluate(next));
    }
  };
  take(true);
  expression::Value value = view.evaluate(expression_);
  announce_assignments(session, root());
  take(false);
  return value;
}

void set_convenience(Session& session, const std::string& name, expression::Value value) {
  session.history.variables[name] = std::move(value);
  announce_variable(session, name);
}

void set_own_convenience(Session& session, const std::string& name, std::optional<int> value) {
  session.history.variables.erase(name);
  if (value) session.history.variables[name] = expression::Value::of_bits(symbols::integer_type(4, true), *value);
}

}  // namespace warpstop::debugger
