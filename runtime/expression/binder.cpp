#include "runtime/expression/binder.h"

#include "runtime/expression/classes.h"
#include "runtime/expression/containers.h"
#include "runtime/expression/inferred.h"
#include "runtime/expression/operators.h"
#include "support/words.h"

namespace warpstop::expression {
namespace {

/// What stands before a `.`, which as in gdb may be a pointer.
Operand object_before_dot(Operand operand) {
  operand = referent(std::move(operand));
  return operand.type->kind == Type::Kind::kPointer ? dereference(std::move(operand)) : std::move(operand);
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
  const auto subscript = [&](const Syntax& index) { return known_integer(bind(index), "A subscript of a tile"); };
  if (auto inferred = at(syntax, [&] { return bind_inferred(names_, syntax, subscript); })) return std::move(*inferred);
  if (syntax.kind == Syntax::Kind::kIndex) return bind_subscripts(syntax);
  if (syntax.kind == Syntax::Kind::kApply) return bind_application(syntax);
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
      if (syntax.text == "*") return contents(referent(take(0)));
      // gdb takes `->` for `.` too.
      return syntax.text == "->" && operands[0].type->kind == Type::Kind::kStruct ? take(0)
                                                                                  : apply_unary(syntax.text, take(0));
    case Syntax::Kind::kBinary:
      return syntax.text == "@" ? repeat(take(0), take(1)) : apply_binary(syntax.text, take(0), take(1));
    case Syntax::Kind::kChoice: return apply_choice(take(0), take(1), take(2));
    case Syntax::Kind::kMember: return select_member(take(0), syntax.text);
    case Syntax::Kind::kCall: return call(syntax.text, std::move(operands));
    case Syntax::Kind::kCast: return cast(syntax, take(0));
    default: throw Error("This is a type, not a value.");
  }
}

Operand Binder::select_member(Operand whole, std::string_view name) const {
  whole = object_before_dot(std::move(whole));
  if (whole.type->kind == Type::Kind::kOpaque) throw Error("The members of {} are not known.", quoted(*whole.type));
  if (std::optional<Operand> member = names_.member(whole, name)) return std::move(*member);
  throw Error("There is no member named \"{}\" in {}.{}", name, quoted(*whole.type),
              did_you_mean(near_names(name, member_names(*whole.type))));
}

/// A view takes as many of the indexes in `a[i][j]` or `a[i, j]` at once as it has dimensions.
Operand Binder::bind_subscripts(const Syntax& syntax) const {
  std::vector<const Syntax*> steps;
  for (const Syntax* step = &syntax; step->kind == Syntax::Kind::kIndex; step = step->operands.data())
    steps.insert(steps.begin(), step);
  Operand object = bind(steps[0]->operands[0]);
  for (auto next = steps.begin(); next != steps.end();) {
    const Syntax& step = **next++;
    object = at(step, [&] { return unwrapped(referent(std::move(object))); });
    const std::optional<View> view = at(step, [&] { return view_of(object); });
    std::vector<Operand> indexes;
    if (view) {
      bind_list(step.operands[1], indexes);
      while (next != steps.end() && indexes.size() < view->axes.size()) bind_list((*next++)->operands[1], indexes);
    } else {
      indexes.push_back(bind(step.operands[1]));
    }
    object = at(step, [&] {
      return view ? view->element(std::move(indexes), peek_) : index(std::move(object), std::move(indexes[0]));
    });
  }
  return object;
}

void Binder::bind_list(const Syntax& list, std::vector<Operand>& items) const {
  const bool has_comma = list.kind == Syntax::Kind::kBinary && list.text == ",";
  if (has_comma) bind_list(list.operands[0], items);
  items.push_back(bind(has_comma ? list.operands[1] : list));
}

/// gdb's `$_isvoid($name)`, by which a script learns whether that has been given a value.
Operand Binder::bind_void_test(const Syntax& syntax) const {
  const Syntax& last = syntax.operands.back();
  if (syntax.operands.size() != 2 || last.kind != Syntax::Kind::kDollar || !is_convenience_name(last.text))
    throw error_at(expression_->text(), last.position, "$_isvoid takes one $name.");
  const bool is_set = names_.history != nullptr && names_.history->variables.contains(last.text);
  return Operand::integer(symbols::builtin_type("int"), is_set ? 0 : 1);
}

/// `x.size(0)`, or the `p->tile(i, j)` of an mdspan.
Operand Binder::bind_application(const Syntax& syntax) const {
  const Syntax& callee = syntax.operands[0];
  if (callee.kind == Syntax::Kind::kDollar && callee.text == "$_isvoid") return bind_void_test(syntax);
  const bool is_member = callee.kind == Syntax::Kind::kMember;
  Operand first = bind(is_member ? callee.operands[0] : callee);
  std::vector<Operand> arguments;
  for (const Syntax& argument : std::span(syntax.operands).subspan(1)) arguments.push_back(bind(argument));
  return at(callee, [&] {
    std::optional<Operand> object = is_member ? object_before_dot(std::move(first)) : std::move(first);
    if (is_member) {
      if (std::optional<Operand> size = call_size_function(*object, callee.text, arguments)) return std::move(*size);
      object = find_member(*object, callee.text);
    }
    const std::optional<View> view = object ? view_of(referent(std::move(*object))) : std::nullopt;
    if (!view) throw Error("The program's functions cannot be called.");
    return view->element(std::move(arguments), peek_);
  });
}

Operand Binder::call(const std::string& name, std::vector<Operand> arguments) const {
  if (const std::optional<Operand> variable = is_function_name(name) ? std::nullopt : names_.find_value(name)) {
    if (const auto view = view_of(referent(*variable))) return view->element(std::move(arguments), peek_);
  }
  const TypeRef type = arguments.size() == 1 && !is_function_name(name) ? names_.find_type(name) : nullptr;
  if (type && type->is_scalar()) return apply_cast(std::move(arguments[0]), type, Space::kGeneric);
  return apply_function(name, std::move(arguments));
}

Operand Binder::cast(const Syntax& syntax, Operand operand) const {
  const TypeRef type = names_.type(syntax.type);
  const Space space = syntax.type.layers.empty() ? Space::kGeneric : syntax.type.layers.back().space;
  return syntax.text.empty() ? apply_cast(std::move(operand), type, space)
                             : apply_named_cast(syntax.text, std::move(operand), type, space, syntax.type.is_reference);
}

/// `*p`; or all the elements of a view.
Operand Binder::contents(Operand operand) const {
  const std::optional<View> view = view_of(operand);
  return view ? view->element({}, peek_) : dereference(std::move(operand));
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
