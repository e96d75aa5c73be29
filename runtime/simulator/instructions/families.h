#pragma once

// An instruction is a row in its family's table, and a function that reads its fields and returns what it does.

#include <span>

#include "runtime/simulator/decoder.h"
#include "runtime/simulator/warp.h"

namespace warpstop::simulator {

std::span<const Opcode> integer_opcodes();
std::span<const Opcode> bit_opcodes();
std::span<const Opcode> move_opcodes();
std::span<const Opcode> float_opcodes();
std::span<const Opcode> half_opcodes();
std::span<const Opcode> conversion_opcodes();
std::span<const Opcode> float_packing_opcodes();
std::span<const Opcode> memory_opcodes();
std::span<const Opcode> atomic_opcodes();
std::span<const Opcode> texture_opcodes();
std::span<const Opcode> collective_opcodes();
std::span<const Opcode> flow_opcodes();
std::span<const Opcode> barrier_opcodes();
std::span<const Opcode> asynchronous_opcodes();
std::span<const Opcode> matrix_product_opcodes();
std::span<const Opcode> matrix_move_opcodes();

constexpr Opcode row(uint16_t code, const char* name, Action (*decode)(Decoder&), Queue queue = Queue::kFixedLatency) {
  return {code, name, decode, queue};
}

/// A row for the twin of an instruction on the uniform datapath.
constexpr Opcode uniform(uint16_t code, const char* name, Action (*decode)(Decoder&),
                         Queue queue = Queue::kFixedLatency) {
  return {code, name, decode, queue, Opcode::Datapath::kUniform};
}

/// `f` of each lane's operands. It also sees the garbage of idle lanes, so it must be defined for all values.
template <typename F, typename... Operands>
auto map_lanes(const F& f, const Operands&... operands) {
  return per_lane([&](unsigned lane) { return f(operands[lane]...); });
}

inline Words low_words(const DoubleWords& values) {
  return map_lanes([](uint64_t value) { return static_cast<uint32_t>(value); }, values);
}

inline Words high_words(const DoubleWords& values) {
  return map_lanes([](uint64_t value) { return static_cast<uint32_t>(value >> 32); }, values);
}

/// The most common action: each lane's result, of 32 or 64 bits, depends on that lane's operands alone.
template <typename F, typename... Sources>
Action lanewise(Destination destination, F f, Sources... sources) {
  return [=](Warp& warp) { warp.write(destination, map_lanes(f, warp.read(sources)...)); };
}

/// For an instruction that has nothing to do here.
inline Action nop(Decoder&) {
  return [](Warp&) {};
}

/// How two values compare. A comparison's field is the set of relations for which it holds.
enum Relation : uint8_t { kLess = 1, kEqual = 2, kGreater = 4, kUnordered = 8 };

template <typename T>
unsigned relation(T a, T b) {
  return a < b ? kLess : a == b ? kEqual : a > b ? kGreater : kUnordered;
}

/// The last step of every comparison: its result is joined with a predicate by AND, OR or XOR.
class Join {
 public:
  Join(Decoder& d, Field operation) : operation_(d.choice(operation, 3)), with_(d.predicate(kPredicateIn)) {}

  LaneMask operator()(const Warp& warp, LaneMask result) const {
    const LaneMask other = warp.test(with_);
    return operation_ == 0 ? result & other : operation_ == 1 ? result | other : result ^ other;
  }

 private:
  uint32_t operation_;
  Predicate with_;
};

/// The two predicates that a comparison sets.
class PredicatePair {
 public:
  explicit PredicatePair(Decoder& d)
      : first_(d.predicate_destination(kPredicateOut)), second_(d.predicate_destination(kSecondPredicateOut)) {}

  void write(Warp& warp, LaneMask first, LaneMask second) const {
    warp.write(first_, first);
    warp.write(second_, second);
  }
  bool is_used() const { return first_.index != Predicate::kTrue || second_.index != Predicate::kTrue; }

 private:
  Predicate first_, second_;
};

/// The low `width` bits of a value, as a signed or unsigned number. `width` is 1 to 32.
constexpr int64_t extend(uint32_t value, unsigned width, bool is_signed) {
  const uint32_t top = value << (32 - width);
  return is_signed ? int64_t{static_cast<int32_t>(top) >> (32 - width)} : int64_t{top >> (32 - width)};
}

}  // namespace warpstop::simulator
