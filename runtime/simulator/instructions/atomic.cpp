// Atomic operations. The lanes of a warp take their turns in order.

#include <algorithm>

#include "runtime/simulator/instructions/addressing.h"
#include "runtime/simulator/instructions/float_format.h"

namespace warpstop::simulator {
namespace {

enum class Result : uint8_t { kNone, kOldValue, kWhetherSwapped };

WideSource atomic_operand(Decoder& d, unsigned field, uint32_t bytes) {
  return bytes == 8 ? d.pair_at(field) : WideSource{d.register_at(field), {}};
}

// `update` gives the new value from the old one and the operands B and C.
template <typename F>
Action atomic_action(Decoder& d, Space space, Result result, uint32_t bytes, WideSource b, WideSource c, F update) {
  const bool reports_success = space != Space::kShared && result != Result::kNone;
  if (space != Space::kShared) {
    d.expect(72, 1, 1);  // .E: 64-bit addresses
    ignore_ordering(d);
  }
  const MemoryOperand operand(d, space,
                              {.descriptor_bit = 71, .wide_register_bit = result == Result::kNone ? 90U : 70U});
  const Destination to = result == Result::kNone ? Destination{} : d.destination(bytes / 4);
  const Predicate done = reports_success ? d.predicate_destination(81) : Predicate{};
  return [=](Warp& warp) {
    const DoubleWords addresses = operand.addresses(warp), first = warp.read(b), second = warp.read(c);
    DoubleWords results{};
    // Shared memory cannot do every operation. The compiler then asks which lanes were served, and helps the others.
    LaneMask served = warp.executing();
    if (space == Space::kGeneric && done.index != Predicate::kTrue) {
      served &= lanes_where([&](unsigned lane) { return space_of(addresses[lane]) == Space::kGlobal; });
    }
    for (const unsigned lane : EachLane{served}) {
      std::byte* place = warp.locate(space, lane, addresses[lane], bytes, "atomic");
      std::memcpy(&results[lane], place, bytes);
      const uint64_t updated = update(results[lane], first[lane], second[lane]);
      std::memcpy(place, &updated, bytes);
      if (result == Result::kWhetherSwapped) results[lane] = results[lane] == first[lane];
    }
    warp.write(done, served);
    if (bytes == 8) return warp.write(to, results);
    warp.write(to, map_lanes([](uint64_t value) { return static_cast<uint32_t>(value); }, results));
  };
}

template <Space kSpace, Result kResult>
Action atomic_integer(Decoder& d) {
  enum Operation : uint8_t { kAdd, kMin, kMax, kIncrement, kDecrement, kAnd, kOr, kXor, kExchange, kCountLanes = 11 };
  const uint32_t operation = d.bits(87, kResult == Result::kNone ? 3 : 4), bytes = d.bit(74) ? 8 : 4;
  if (operation > kExchange && (operation != kCountLanes || kSpace != Space::kShared)) d.refuse(87, 4);
  const uint64_t sign = d.bit(73) ? uint64_t{1} << (8 * bytes - 1) : 0;
  const auto update = [=](uint64_t old, uint64_t operand, uint64_t) -> uint64_t {
    switch (operation) {
      case kAdd: return old + operand;
      case kMin: return std::min(old ^ sign, operand ^ sign) ^ sign;
      case kMax: return std::max(old ^ sign, operand ^ sign) ^ sign;
      case kIncrement: return old >= operand ? 0 : old + 1;
      case kDecrement: return old == 0 || old > operand ? operand : old - 1;
      case kAnd: return old & operand;
      case kOr: return old | operand;
      case kXor: return old ^ operand;
      case kExchange: return operand;
      default: return old + 1;
    }
  };
  return atomic_action(d, kSpace, kResult, bytes,
                       operation == kCountLanes ? WideSource{} : atomic_operand(d, 32, bytes), {}, update);
}

template <Space kSpace>
Action atomic_compare_and_swap(Decoder& d) {
  const uint32_t bytes = d.bit(74) ? 8 : 4;
  const bool only_report = kSpace != Space::kGlobal && d.bit(87);  // .CAST
  if (only_report) d.ignore(88, 1);                                // .SPIN allows failures that do not happen here
  d.ignore(73, 1);                                                 // signed or not
  return atomic_action(d, kSpace, only_report ? Result::kWhetherSwapped : Result::kOldValue, bytes,
                       atomic_operand(d, 32, bytes), atomic_operand(d, 64, bytes),
                       [](uint64_t old, uint64_t expected, uint64_t wanted) { return old == expected ? wanted : old; });
}

template <Space kSpace, Result kResult>
Action atomic_float_add(Decoder& d) {
  enum Type : uint8_t { kHalves = 0, kBrainHalves = 3, kSingleFlushed = 9, kDoubleWide = 15 };
  const uint32_t type = d.bits(73, 4), bytes = type == kDoubleWide ? 8 : 4;
  if (type != kHalves && type != kBrainHalves && type != kSingleFlushed && type != kDoubleWide) d.refuse(73, 4);
  const auto update = [type](uint64_t old, uint64_t operand, uint64_t) -> uint64_t {
    if (type == kDoubleWide) {
      if (kDouble.is_nan(operand) || kDouble.is_nan(old))
        return kDouble.is_nan(operand) ? operand : old;  // not quieted
      return double_result(as_double(old) + as_double(operand), {});
    }
    if (type == kSingleFlushed)
      return kSingle.flush(single_result(as_float(kSingle.flush(old)) + as_float(kSingle.flush(operand))));
    const FloatFormat format = type == kHalves ? kHalf : kBrainHalf;
    const auto add = [&](unsigned at) {
      return format.encode(add_for_narrowing(format.decode(old >> at), format.decode(operand >> at))) << at;
    };
    return add(0) | add(16);
  };
  return atomic_action(d, kSpace, kResult, bytes, atomic_operand(d, 32, bytes), {}, update);
}

constexpr Opcode kAtomicOpcodes[] = {
    {0x38a, "ATOM", atomic_integer<Space::kGeneric, Result::kOldValue>, Queue::kGlobal},
    {0x98a, "ATOM", atomic_integer<Space::kGeneric, Result::kOldValue>, Queue::kGlobal},
    {0x3a8, "ATOMG", atomic_integer<Space::kGlobal, Result::kOldValue>, Queue::kGlobal},
    {0x9a8, "ATOMG", atomic_integer<Space::kGlobal, Result::kOldValue>, Queue::kGlobal},
    {0x38c, "ATOMS", atomic_integer<Space::kShared, Result::kOldValue>, Queue::kShared},
    {0x98c, "ATOMS", atomic_integer<Space::kShared, Result::kOldValue>, Queue::kShared},
    {0xf8c, "ATOMS", atomic_integer<Space::kShared, Result::kOldValue>, Queue::kShared},
    {0x98e, "REDG", atomic_integer<Space::kGlobal, Result::kNone>, Queue::kGlobal},
    {0x38b, "ATOM.CAS", atomic_compare_and_swap<Space::kGeneric>, Queue::kGlobal},
    {0x3a9, "ATOMG.CAS", atomic_compare_and_swap<Space::kGlobal>, Queue::kGlobal},
    {0x38d, "ATOMS.CAS", atomic_compare_and_swap<Space::kShared>, Queue::kShared},
    {0x3a2, "ATOM", atomic_float_add<Space::kGeneric, Result::kOldValue>, Queue::kGlobal},
    {0x9a2, "ATOM", atomic_float_add<Space::kGeneric, Result::kOldValue>, Queue::kGlobal},
    {0x3a3, "ATOMG", atomic_float_add<Space::kGlobal, Result::kOldValue>, Queue::kGlobal},
    {0x9a3, "ATOMG", atomic_float_add<Space::kGlobal, Result::kOldValue>, Queue::kGlobal},
    {0x9a6, "REDG", atomic_float_add<Space::kGlobal, Result::kNone>, Queue::kGlobal},
};

}  // namespace

std::span<const Opcode> atomic_opcodes() { return kAtomicOpcodes; }

}  // namespace warpstop::simulator
