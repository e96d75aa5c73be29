#pragma once

// Short ways to write the conditions of checks.

#include <optional>
#include <string_view>

#include "instrumentation/rewrite/condition.h"
#include "instrumentation/sass/operands.h"

namespace warpstop::rewrite::terms {

using Type = Condition::Type;
using Operation = Condition::Operation;

constexpr std::string_view kInsideSpan = "instructions in code that must run as one piece";

inline Condition word(uint32_t bits) { return Condition::constant(Type::kU32, bits); }
inline Condition read(sass::Reg from) {
  return from == sass::RZ ? word(0) : Condition::leaf(Operation::kRegister, from.number);
}
inline Condition special(Condition::Special which) {
  return Condition::leaf(Operation::kSpecial, static_cast<uint64_t>(which));
}
inline Condition join(Condition low, Condition high) {
  return Condition::of(Operation::kJoin, Type::kU64, std::move(low), std::move(high));
}
inline Condition read_pair(sass::Reg from) { return join(read(from), read(from == sass::RZ ? from : from + 1)); }

/// An operation whose result has the type of its first operand.
inline Condition apply(Operation operation, Condition a, Condition b) {
  const Type type = a.type;
  return Condition::of(operation, type, std::move(a), std::move(b));
}
inline Condition apply(Operation operation, Condition a, uint64_t bits) {
  Condition b = Condition::constant(a.type, is_wide(a.type) ? bits : bits & UINT32_MAX);
  return apply(operation, std::move(a), std::move(b));
}
inline Condition comparison(Operation operation, Condition a, Condition b) {
  return Condition::of(operation, Type::kS32, std::move(a), std::move(b));
}

/// Returns the AND of two values that are 0 or 1. An absent `a` counts as 1.
inline Condition both(std::optional<Condition> a, Condition b) {
  return a ? apply(Operation::kAnd, std::move(b), std::move(*a)) : std::move(b);
}
inline Condition either(Condition a, Condition b) { return apply(Operation::kOr, std::move(a), std::move(b)); }

inline std::optional<Condition> truth(sass::Pred predicate) {
  if (predicate.number == sass::PT.number) return predicate.negated ? std::optional(word(0)) : std::nullopt;
  Condition value = Condition::leaf(Operation::kPredicate, predicate.number);
  return predicate.negated ? apply(Operation::kXor, std::move(value), 1) : value;
}

}  // namespace warpstop::rewrite::terms
