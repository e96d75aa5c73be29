#include "runtime/expression/operators.h"

#include <algorithm>

#include "runtime/expression/classes.h"
#include "support/words.h"

namespace warpstop::expression {
namespace {

struct BinaryOperator {
  enum class Takes : uint8_t { kNumbers, kIntegers, kCount, kScalars };
  std::string_view symbol;
  Operation operation;
  Takes takes;
  bool swapped = false;
};
using Takes = BinaryOperator::Takes;

constexpr BinaryOperator kOperators[] = {
    {"+", Operation::kAdd, Takes::kNumbers},        {"-", Operation::kSubtract, Takes::kNumbers},
    {"*", Operation::kMultiply, Takes::kNumbers},   {"/", Operation::kDivide, Takes::kNumbers},
    {"%", Operation::kRemainder, Takes::kIntegers}, {"&", Operation::kAnd, Takes::kIntegers},
    {"|", Operation::kOr, Takes::kIntegers},        {"^", Operation::kXor, Takes::kIntegers},
    {"<<", Operation::kShiftLeft, Takes::kCount},   {">>", Operation::kShiftRight, Takes::kCount},
    {"<", Operation::kLess, Takes::kScalars},       {"<=", Operation::kLessOrEqual, Takes::kScalars},
    {">", Operation::kLess, Takes::kScalars, true}, {">=", Operation::kLessOrEqual, Takes::kScalars, true},
    {"==", Operation::kEqual, Takes::kScalars},     {"!=", Operation::kNotEqual, Takes::kScalars},
};

bool is_pointer(const Operand& operand) { return operand.type->kind == Type::Kind::kPointer; }
Operand boolean(Term term) { return Operand::computed(symbols::bool_type(), std::move(term)); }
uint64_t sign_bit(const Type& type) { return uint64_t{1} << (8 * type.size - 1); }

Error mismatch(std::string_view symbol, const Operand& left, const Operand& right) {
  return Error("The operator {} does not take {} and {}.", symbol, quoted(*left.type), quoted(*right.type));
}

Operand number_from(Operand operand) {
  operand = promoted(std::move(operand));
  if (is_pointer(operand)) throw Error("A number is needed here, not a {}.", quoted(*operand.type));
  return operand;
}

/// A promoted number's bits, as an unsigned integer of its width.
Term raw_bits(Operand number) {
  return reinterpret_term(std::move(number.term), number.type->size == 8 ? Machine::kU64 : Machine::kU32);
}

/// C's usual arithmetic conversions, between two promoted types.
TypeRef common_number_type(const Type& a, const Type& b) {
  if (a.is_floating() || b.is_floating()) {
    return symbols::float_type(std::max(a.is_floating() ? a.size : 0, b.is_floating() ? b.size : 0));
  }
  const uint64_t size = std::max(a.size, b.size);
  return symbols::integer_type(size, (a.is_signed || a.size < size) && (b.is_signed || b.size < size));
}

/// Brings two promoted operands to one machine type, and pointers to one space and to their common base class.
void unify(std::string_view symbol, Operand& left, Operand& right) {
  if (is_pointer(left) && is_pointer(right)) {
    if (derives_from(*left.type->target, *right.type->target)) left = adjusted_pointer(std::move(left), right.type);
    if (derives_from(*right.type->target, *left.type->target)) right = adjusted_pointer(std::move(right), left.type);
    if (left.target == right.target) return;
  }
  const bool pointers = is_pointer(left) || is_pointer(right);
  if (pointers && (left.type->is_floating() || right.type->is_floating())) throw mismatch(symbol, left, right);
  const TypeRef type = !pointers          ? common_number_type(*left.type, *right.type)
                       : is_pointer(left) ? left.type
                                          : right.type;
  left = converted(std::move(left), type);
  right = converted(std::move(right), type);
}

uint64_t stride(const Operand& pointer) {
  const Type& target = *pointer.type->target;
  if (target.size == 0 && target.kind != Type::Kind::kVoid && target.kind != Type::Kind::kFunction) {
    throw Error("The size of {} is not known: cast the pointer first.", quoted(target));
  }
  return std::max<uint64_t>(target.size, 1);
}

Operand pointer_arithmetic(const BinaryOperator& op, Operand left, Operand right) {
  const bool adds = op.operation == Operation::kAdd, subtracts = op.operation == Operation::kSubtract;
  if (adds && !is_pointer(left)) std::swap(left, right);
  if (subtracts && is_pointer(left) && is_pointer(right) && stride(left) == stride(right)) {
    const uint64_t step = stride(left);
    unify(op.symbol, left, right);
    Term bytes = make_term(op.operation, Machine::kU64, std::move(left.term), std::move(right.term));
    return Operand::computed(
        symbols::integer_type(8, true),
        with_constant(Operation::kDivide, reinterpret_term(std::move(bytes), Machine::kS64), step));
  }
  if ((!adds && !subtracts) || !right.type->is_integral()) throw mismatch(op.symbol, left, right);
  Term bytes = with_constant(Operation::kMultiply, convert_term(std::move(right.term), Machine::kU64), stride(left));
  return Operand::computed(left.type, make_term(op.operation, Machine::kU64, std::move(left.term), std::move(bytes)),
                           left.target);
}

Operand logic(bool is_and, Operand left, Operand right) {
  Term test = truth_of(std::move(left)), rest = truth_of(std::move(right));
  Term settled = Term::constant(Machine::kS32, is_and ? 0 : 1);
  if (!is_and) std::swap(rest, settled);
  return boolean(make_term(Operation::kSelect, Machine::kS32, std::move(test), std::move(rest), std::move(settled)));
}

Operand negated(Operand number) {
  const TypeRef type = number.type;
  if (type->is_floating()) {
    return Operand::computed(type, with_constant(Operation::kXor, raw_bits(std::move(number)), sign_bit(*type)));
  }
  return apply_binary("-", Operand::integer(type, 0), std::move(number));
}

Operand twin_of(const Operand& number) { return Operand::computed(number.type, copy_of(number.term)); }

Operand magnitude(Operand number) {
  const TypeRef type = number.type;
  if (type->is_floating()) {
    return Operand::computed(type, with_constant(Operation::kAnd, raw_bits(std::move(number)), sign_bit(*type) - 1));
  }
  Operand negative = apply_binary("<", twin_of(number), Operand::integer(type, 0)), opposite = negated(twin_of(number));
  return apply_choice(std::move(negative), std::move(opposite), std::move(number));
}

Operand floating(Operand number) {
  return number.type->is_floating() ? std::move(number) : converted(std::move(number), symbols::float_type(8));
}

/// Compares a float's bits, without the sign, with those of infinity: NaNs are above and finite numbers below.
Operand against_infinity(std::string_view symbol, Operand number) {
  number = magnitude(floating(std::move(number)));
  const TypeRef bits = symbols::integer_type(number.type->size, false);
  return apply_binary(symbol, Operand::computed(bits, std::move(number.term)),
                      Operand::integer(bits, bits->size == 8 ? 0x7ff0000000000000 : 0x7f800000));
}

/// As on the device, a NaN loses to a number.
Operand extreme(std::string_view better, Operand a, Operand b) {
  Operand first =
      logic(false, apply_binary(better, twin_of(a), twin_of(b)), apply_binary("!=", twin_of(b), twin_of(b)));
  return apply_choice(std::move(first), std::move(a), std::move(b));
}

Operand same_bits(Operand number, const char* from, const char* to) {
  return Operand::computed(symbols::builtin_type(to), converted(std::move(number), symbols::builtin_type(from)).term);
}

using Numbers = std::vector<Operand>;
struct Function {
  std::string_view name;
  size_t arguments;
  Operand (*apply)(Numbers&);
};

constexpr Function kFunctions[] = {
    {"isnan", 1, [](Numbers& x) { return against_infinity(">", std::move(x[0])); }},
    {"isinf", 1, [](Numbers& x) { return against_infinity("==", std::move(x[0])); }},
    {"isfinite", 1, [](Numbers& x) { return against_infinity("<", std::move(x[0])); }},
    {"abs", 1, [](Numbers& x) { return magnitude(std::move(x[0])); }},
    {"fabs", 1, [](Numbers& x) { return magnitude(floating(std::move(x[0]))); }},
    {"fabsf", 1, [](Numbers& x) { return magnitude(converted(std::move(x[0]), symbols::float_type(4))); }},
    {"min", 2, [](Numbers& x) { return extreme("<", std::move(x[0]), std::move(x[1])); }},
    {"max", 2, [](Numbers& x) { return extreme(">", std::move(x[0]), std::move(x[1])); }},
    {"__int_as_float", 1, [](Numbers& x) { return same_bits(std::move(x[0]), "int", "float"); }},
    {"__uint_as_float", 1, [](Numbers& x) { return same_bits(std::move(x[0]), "unsigned", "float"); }},
    {"__float_as_int", 1, [](Numbers& x) { return same_bits(std::move(x[0]), "float", "int"); }},
    {"__float_as_uint", 1, [](Numbers& x) { return same_bits(std::move(x[0]), "float", "unsigned"); }},
    {"__longlong_as_double", 1, [](Numbers& x) { return same_bits(std::move(x[0]), "long long", "double"); }},
    {"__double_as_longlong", 1, [](Numbers& x) { return same_bits(std::move(x[0]), "double", "long long"); }},
};

Operand cast_to_pointer(Operand operand, const TypeRef& type, Space space) {
  operand = promoted(std::move(operand));
  if (!is_pointer(operand)) return Operand::computed(type, converted(std::move(operand), type).term, space);

  operand = adjusted_pointer(std::move(operand), type);
  if (space == Space::kGeneric || space == operand.target)
    return Operand::computed(type, std::move(operand.term), operand.target);
  if (space == Space::kParameter) throw Error("Only an integer can be cast to a @parameter pointer.");
  Term window = generic_address(Operand::computed(type, Term::constant(Machine::kU64, 0), space));
  return Operand::computed(
      type, make_term(Operation::kSubtract, Machine::kU64, generic_address(std::move(operand)), std::move(window)),
      space);
}

}  // namespace

Operand apply_unary(std::string_view symbol, Operand operand) {
  if (symbol == "*" || symbol == "->") return dereference(std::move(operand));
  if (symbol == "&") return address_of(std::move(operand));
  if (symbol == "!") return boolean(with_constant(Operation::kEqual, truth_of(std::move(operand)), 0));
  operand = number_from(std::move(operand));
  if (symbol == "+") return operand;
  if (symbol == "-") return negated(std::move(operand));
  if (!operand.type->is_integral()) throw Error("The operator ~ does not take {}.", quoted(*operand.type));
  return Operand::computed(operand.type, with_constant(Operation::kXor, std::move(operand.term), UINT64_MAX));
}

Operand apply_binary(std::string_view symbol, Operand left, Operand right) {
  if (symbol == ",") return right;
  if (symbol == "&&" || symbol == "||") return logic(symbol == "&&", std::move(left), std::move(right));
  const auto* op = std::ranges::find(kOperators, symbol, &BinaryOperator::symbol);
  ensure(op != std::end(kOperators), "the parser gave an unknown operator");
  left = promoted(std::move(left));
  right = promoted(std::move(right));

  if (op->takes == Takes::kScalars) {
    unify(symbol, left, right);
    if (op->swapped) std::swap(left, right);
    return boolean(make_term(op->operation, Machine::kS32, std::move(left.term), std::move(right.term)));
  }
  if (is_pointer(left) || is_pointer(right)) return pointer_arithmetic(*op, std::move(left), std::move(right));
  if (op->takes != Takes::kNumbers && (left.type->is_floating() || right.type->is_floating()))
    throw mismatch(symbol, left, right);
  if (op->takes == Takes::kCount) {
    right.term = convert_term(std::move(right.term), Machine::kU32);
  } else {
    unify(symbol, left, right);
  }
  return Operand::computed(
      left.type, make_term(op->operation, machine_type(*left.type), std::move(left.term), std::move(right.term)));
}

Operand apply_choice(Operand test, Operand chosen, Operand otherwise) {
  chosen = referent(std::move(chosen));
  if (chosen.type->kind == Type::Kind::kStruct) {
    otherwise = converted(std::move(otherwise), chosen.type);
    return dereference(apply_choice(std::move(test), address_of(std::move(chosen)), address_of(std::move(otherwise))));
  }
  const bool alike = chosen.type->is_arithmetic() && chosen.type->kind == otherwise.type->kind &&
                     chosen.type->name == otherwise.type->name;
  chosen = alike ? loaded(std::move(chosen)) : promoted(std::move(chosen));
  otherwise = alike ? loaded(std::move(otherwise)) : promoted(std::move(otherwise));
  if (!alike) unify("?:", chosen, otherwise);
  return Operand::computed(chosen.type,
                           make_term(Operation::kSelect, machine_type(*chosen.type), truth_of(std::move(test)),
                                     std::move(chosen.term), std::move(otherwise.term)),
                           chosen.target);
}

Operand apply_cast(Operand operand, const TypeRef& type, Space space) {
  operand = referent(std::move(operand));
  // As in gdb, a cast gives a type to a variable that the build recorded none for, and can view memory as an array.
  if (operand.type->kind == Type::Kind::kOpaque || type->kind == Type::Kind::kArray)
    return part_of(std::move(operand), 0, type);
  // So that `set var (int)arg1 = 3` works whether or not the source has given the parameter its type.
  const Type& own = *operand.type;
  if (operand.form == Operand::Form::kMemory && !operand.field && own.is_arithmetic() && own.kind == type->kind &&
      own.size == type->size && own.is_signed == type->is_signed && own.float8 == type->float8) {
    return part_of(std::move(operand), 0, type);
  }
  if (type->kind == Type::Kind::kPointer) return cast_to_pointer(std::move(operand), type, space);
  return converted(std::move(operand), type);
}

Operand apply_named_cast(std::string_view word, Operand operand, const TypeRef& type, Space space, bool is_reference) {
  operand = referent(std::move(operand));
  const TypeRef from = operand.type;
  const auto invalid = [&] { return Error("Invalid {} from {} to {}.", word, quoted(*from), quoted(*type)); };
  if (word == "reinterpret_cast") {
    if (is_reference && (operand.field || operand.form == Operand::Form::kComputed)) throw invalid();
    if (is_reference) return part_of(std::move(operand), 0, type);
    if (!type->is_scalar() || type->is_floating() || from->is_floating()) throw invalid();
    // No class is a base of void, so the address stays as it is.
    if (from->kind == Type::Kind::kPointer || from->kind == Type::Kind::kArray)
      operand = apply_cast(std::move(operand), symbols::pointer_to(symbols::void_type()), Space::kGeneric);
  } else if (is_reference && derives_from(*type, *from)) {
    return dereference(adjusted_pointer(address_of(std::move(operand)), symbols::pointer_to(type)));
  } else if (is_reference && from->size == type->size && from->is_signed == type->is_signed &&
             symbols::same_class(*from, *type)) {
    return operand;
  }
  return apply_cast(std::move(operand), type, space);
}

Operand apply_function(std::string_view name, std::vector<Operand> arguments) {
  const auto* function = std::ranges::find(kFunctions, name, &Function::name);
  if (function == std::end(kFunctions)) {
    throw Error("\"{}\" is not a built-in function, and the program's own cannot be called.{}", name,
                did_you_mean(near_names(name, function_names())));
  }
  if (arguments.size() != function->arguments) {
    throw Error("\"{}\" takes {}.", name, function->arguments == 1 ? "one argument" : "two arguments");
  }
  for (Operand& argument : arguments) argument = number_from(std::move(argument));
  return function->apply(arguments);
}

bool is_function_name(std::string_view name) {
  return std::ranges::find(kFunctions, name, &Function::name) != std::end(kFunctions);
}

std::vector<std::string> function_names() {
  std::vector<std::string> names;
  for (const Function& function : kFunctions) names.emplace_back(function.name);
  return names;
}

}  // namespace warpstop::expression
