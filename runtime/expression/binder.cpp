#include "runtime/expression/binder.h"

#include "runtime/expression/classes.h"
#include "runtime/expression/operators.h"
#include "support/words.h"

namespace warpstop::expression {
namespace {

Operand select_member(Operand whole, std::string_view name) {
  whole = referent(std::move(whole));
  // gdb takes `.` for `->`.
  if (whole.type->kind == Type::Kind::kPointer) whole = dereference(std::move(whole));
  if (whole.type->kind == Type::Kind::kOpaque) throw Error("The members of {} are not known.", quoted(*whole.type));
  if (std::optional<Operand> member = find_member(whole, name)) return std::move(*member);
  throw Error("There is no member named \"{}\" in {}.{}", name, quoted(*whole.type),
              did_you_mean(near_names(name, member_names(*whole.type))));
}

}  // namespace

Binder::Binder(Names names, const Expression& expression, Peek peek)
    : names_(names), expression_(&expression), peek_(std::move(peek)) {
  if (!expression.depends_on_type_names()) return;
  const auto is_type = [&](std::string_view name) { return names_.find_type(name) != nullptr; };
  reparsed_ = std::make_shared<Expression>(Expression::parse(expression.text(), is_type));
  expression_ = reparsed_.get();
}

Operand Binder::bind(const Syntax& syntax) const {
  if (syntax.kind == Syntax::Kind::kAssign) {
    throw error_at(expression_->text(), syntax.position, "An assignment is not allowed here. To compare, use ==.");
  }
  if (syntax.kind == Syntax::Kind::kSizeof) {
    const TypeRef type = type_of(syntax.operands[0]);
    return Operand::integer(symbols::integer_type(8, false),
                            (type->kind == Type::Kind::kReference ? type->target : type)->size);
  }
  std::vector<Operand> operands;
  for (const Syntax& operand : syntax.operands) operands.push_back(bind(operand));
  return at(syntax, [&] { return apply(syntax, operands); });
}

Term Binder::bind_condition() const {
  Operand result = bind(root());
  return at(root(), [&] { return truth_of(std::move(result)); });
}

TypeRef Binder::type_of(const Syntax& syntax) const {
  if (syntax.kind == Syntax::Kind::kTypeName) return at(syntax, [&] { return names_.type(syntax.type); });
  if (syntax.kind == Syntax::Kind::kAssign) return type_of(syntax.operands[0]);
  const TypeRef named = syntax.kind == Syntax::Kind::kName ? names_.find_type(syntax.text) : nullptr;
  return named ? named : bind(syntax).type;
}

Operand Binder::apply(const Syntax& syntax, std::vector<Operand>& operands) const {
  const auto take = [&](size_t i) -> Operand&& { return std::move(operands[i]); };
  switch (syntax.kind) {
    case Syntax::Kind::kNumber: return Operand::integer(symbols::builtin_type(syntax.type.base), syntax.bits);
    case Syntax::Kind::kName: return names_.value(syntax.text);
    case Syntax::Kind::kDollar: return names_.dollar(syntax.text);
    case Syntax::Kind::kUnary:
      // gdb takes `->` for `.` too.
      return syntax.text == "->" && operands[0].type->kind == Type::Kind::kStruct ? take(0)
                                                                                  : apply_unary(syntax.text, take(0));
    case Syntax::Kind::kBinary:
      return syntax.text == "@" ? repeat(take(0), take(1)) : apply_binary(syntax.text, take(0), take(1));
    case Syntax::Kind::kChoice: return apply_choice(take(0), take(1), take(2));
    case Syntax::Kind::kIndex: return index(referent(take(0)), take(1));
    case Syntax::Kind::kMember: return select_member(take(0), syntax.text);
    case Syntax::Kind::kCall: return apply_function(syntax.text, std::move(operands));
    case Syntax::Kind::kCast:
      return apply_cast(take(0), names_.type(syntax.type),
                        syntax.type.layers.empty() ? Space::kGeneric : syntax.type.layers.back().space);
    default: throw Error("This is a type, not a value.");
  }
}

int64_t Binder::known_integer(Operand operand, const char* what) const {
  operand = promoted(std::move(operand));
  if (!operand.type->is_integral()) throw Error("{} must be an integer.", what);
  const Term term = convert_term(std::move(operand.term), Machine::kS64);
  if (!peek_ && !constant_bits(term)) throw Error("{} must be a constant here.", what);
  try {
    return static_cast<int64_t>(peek_ ? peek_(term) : term.value);
  } catch (const UnavailableValue& reason) {
    throw Error("{} is unavailable: {}.", what, reason.what());
  }
}

Operand Binder::index(Operand array, Operand position) const {
  const TypeRef type = array.type;
  if (type->kind == Type::Kind::kArray && array.form != Operand::Form::kMemory) {
    const auto at = static_cast<uint64_t>(known_integer(std::move(position), "An index into a copied array"));
    if (at >= type->count) throw Error("No such element: the array has {}.", type->count);
    return part_of(std::move(array), at * type->target->size, type->target);
  }
  array = promoted(std::move(array));
  position = promoted(std::move(position));
  if (array.type->kind != Type::Kind::kPointer && position.type->kind != Type::Kind::kPointer) {
    throw Error("Cannot subscript a value of type {}.", quoted(*type));
  }
  if (!array.type->is_integral() && !position.type->is_integral()) throw Error("An index must be an integer.");
  return dereference(apply_binary("+", std::move(array), std::move(position)));
}

Operand Binder::repeat(Operand first, Operand count) const {
  first = referent(std::move(first));
  if (first.form != Operand::Form::kMemory || first.field)
    throw Error("Only values in memory can be extended with '@'.");
  const int64_t length = known_integer(std::move(count), "The count after '@'");
  if (length <= 0) throw Error("The count after '@' must be positive, not {}.", length);
  first.type = symbols::array_of(first.type, length);
  return first;
}

}  // namespace warpstop::expression
