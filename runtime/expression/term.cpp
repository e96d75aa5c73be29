#include "runtime/expression/term.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "support/error.h"

namespace warpstop::expression {
namespace {

constexpr size_t kMostCopiedNodes = 1000;

template <typename T>
using BitsOf = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;

template <typename T>
T from_bits(uint64_t bits) {
  return std::bit_cast<T>(static_cast<BitsOf<T>>(bits));
}

template <typename T>
uint64_t to_bits(T value) {
  return std::bit_cast<BitsOf<T>>(value);
}

/// Calls `visit` with a zero of the C++ type that matches.
template <typename Visit>
uint64_t with_type(Machine type, const Visit& visit) {
  switch (type) {
    case Machine::kU32: return visit(uint32_t{});
    case Machine::kS32: return visit(int32_t{});
    case Machine::kU64: return visit(uint64_t{});
    case Machine::kS64: return visit(int64_t{});
    case Machine::kF32: return visit(float{});
    default: return visit(double{});
  }
}

template <typename To, typename From>
To converted(From value) {
  if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    if (std::isnan(value)) return 0;
    if (value <= static_cast<From>(std::numeric_limits<To>::min())) return std::numeric_limits<To>::min();
    if (value >= static_cast<From>(std::numeric_limits<To>::max())) return std::numeric_limits<To>::max();
  }
  return static_cast<To>(value);
}

template <std::integral T>
T arithmetic(Operation operation, T a, T b) {
  constexpr unsigned kWidth = 8 * sizeof(T);
  const BitsOf<T> x = a, y = b;
  switch (operation) {
    case Operation::kAdd: return x + y;
    case Operation::kSubtract: return x - y;
    case Operation::kMultiply: return x * y;
    case Operation::kAnd: return x & y;
    case Operation::kOr: return x | y;
    case Operation::kXor: return x ^ y;
    case Operation::kShiftLeft: return y < kWidth ? x << y : 0;
    case Operation::kShiftRight: return y < kWidth ? a >> y : a >> (kWidth - 1) >> 1;
    default: break;
  }
  if (b == 0) throw Error("Division by zero");
  // The host would trap on the most negative number divided by -1.
  if (std::is_signed_v<T> && b == static_cast<T>(-1)) return operation == Operation::kDivide ? 0 - x : 0;
  return operation == Operation::kDivide ? a / b : a % b;
}

template <std::floating_point T>
T arithmetic(Operation operation, T a, T b) {
  switch (operation) {
    case Operation::kAdd: return a + b;
    case Operation::kSubtract: return a - b;
    case Operation::kMultiply: return a * b;
    default: return a / b;
  }
}

size_t node_count(const Term& term) {
  size_t count = 1;
  for (const Term& operand : term.operands) count += node_count(operand);
  return count;
}

bool is_comparison(const Term& term) {
  return term.operation >= Operation::kLess && term.operation <= Operation::kNotEqual;
}

bool is_zero_or_one(const Term& term) {
  if (term.operation == Operation::kSelect) return is_zero_or_one(term.operands[1]) && is_zero_or_one(term.operands[2]);
  return is_comparison(term) || (term.type == Machine::kS32 && constant_bits(term).value_or(2) < 2);
}

}  // namespace

uint64_t calculate(const Term& node, uint64_t first, uint64_t second) {
  return with_type(node.operands[0].type, [&]<typename T>(T) -> uint64_t {
    const T a = from_bits<T>(first), b = from_bits<T>(second);
    switch (node.operation) {
      case Operation::kJoin: return first | second << 32;
      case Operation::kReinterpret: return first;
      case Operation::kConvert: return with_type(node.type, [&]<typename To>(To) { return to_bits(converted<To>(a)); });
      case Operation::kFromHalf: return to_bits(half_value(first));
      case Operation::kToHalf: return short_float_bits(a, 10);
      case Operation::kToBfloat16: return short_float_bits(a, 7);
      case Operation::kLess: return a < b;
      case Operation::kLessOrEqual: return a <= b;
      case Operation::kEqual: return a == b;
      case Operation::kNotEqual: return a != b;
      default: return to_bits(arithmetic(node.operation, a, b));
    }
  });
}

Term simplified(Term node) {
  const std::optional<uint64_t> first = constant_bits(node.operands.front());
  if (node.operation == Operation::kSelect && first) return std::move(node.operands[*first != 0 ? 1 : 2]);
  for (Term& operand : node.operands) {
    if (operand.operation == Operation::kUnavailable) {
      operand.type = node.type;
      return std::move(operand);
    }
    if (node.operation == Operation::kSelect) return node;
  }
  if (node.operation == Operation::kLoad) return node;

  const std::optional<uint64_t> second = constant_bits(node.operands.back());
  if (!is_float(node.type) && second == 0) {
    // A division by zero is an error only if its value is needed.
    if (node.operation == Operation::kDivide || node.operation == Operation::kRemainder) return node;
    if (node.operation == Operation::kAdd || node.operation == Operation::kShiftLeft ||
        node.operation == Operation::kShiftRight) {
      return std::move(node.operands[0]);
    }
  }
  if (!first && !is_float(node.type) && !is_signed(node.type) && std::has_single_bit(second.value_or(0))) {
    Term& left = node.operands[0];
    if (node.operation == Operation::kRemainder) return with_constant(Operation::kAnd, std::move(left), *second - 1);
    if (node.operation == Operation::kDivide)
      return with_constant(Operation::kShiftRight, std::move(left), std::countr_zero(*second));
  }
  return first && second ? Term::constant(node.type, calculate(node, *first, *second)) : node;
}

Term with_constant(Operation operation, Term left, uint64_t bits) {
  const bool shifts = operation == Operation::kShiftLeft || operation == Operation::kShiftRight;
  const Machine type = left.type;
  Term node = Term::of(operation, type, std::move(left),
                       Term::constant(shifts ? Machine::kU32 : type, is_wide(type) ? bits : bits & UINT32_MAX));
  if (is_comparison(node)) node.type = Machine::kS32;
  return simplified(std::move(node));
}

Term convert_term(Term term, Machine type) {
  if (!is_float(type) && !is_float(term.type) && is_wide(type) == is_wide(term.type)) {
    return reinterpret_term(std::move(term), type);
  }
  return term.type == type ? std::move(term) : make_term(Operation::kConvert, type, std::move(term));
}

Term reinterpret_term(Term term, Machine type) {
  if (term.operation == Operation::kReinterpret) return reinterpret_term(std::move(term.operands[0]), type);
  return term.type == type ? std::move(term) : make_term(Operation::kReinterpret, type, std::move(term));
}

Term truth_of(Term term) {
  return is_zero_or_one(term) ? std::move(term) : with_constant(Operation::kNotEqual, std::move(term), 0);
}

Term unavailable_term(std::string reason) {
  return {.operation = Operation::kUnavailable, .type = Machine::kU64, .reason = std::move(reason)};
}

Term copy_of(const Term& term) {
  if (node_count(term) > kMostCopiedNodes) {
    throw Error("The argument is too complex: the limit is {} operations.", kMostCopiedNodes);
  }
  return term;
}

std::optional<uint64_t> constant_bits(const Term& term) {
  return term.operation == Operation::kConstant ? std::optional(term.value) : std::nullopt;
}

float half_value(uint16_t bits) {
  const int exponent = bits >> 10 & 31, fraction = bits & 1023;
  float size = exponent == 0 ? std::ldexp(static_cast<float>(fraction), -24)
                             : std::ldexp(static_cast<float>(fraction + 1024), exponent - 25);
  if (exponent == 31) size = fraction == 0 ? INFINITY : NAN;
  return (bits & 0x8000) != 0 ? -size : size;
}

uint16_t short_float_bits(double value, int fraction_bits) {
  const int bias = (1 << (14 - fraction_bits)) - 1;
  const int infinity = (2 * bias + 1) << fraction_bits, sign = std::signbit(value) ? 0x8000 : 0;
  if (std::isnan(value)) return 0x7fff;
  const int exponent = std::max(std::ilogb(value), 1 - bias);
  if (exponent > bias) return sign | infinity;
  // The leading bit is added into the exponent's field, so rounding up carries into it, and on to infinity.
  const auto significand = static_cast<int>(std::nearbyint(std::ldexp(std::abs(value), fraction_bits - exponent)));
  return sign | (((exponent + bias - 1) << fraction_bits) + significand);
}

}  // namespace warpstop::expression
