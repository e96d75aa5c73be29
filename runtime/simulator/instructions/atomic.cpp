// Atomic operations. The lanes of a warp take their turns in order.

#include <algorithm>

#include "runtime/simulator/instructions/addressing.h"
#include "runtime/simulator/instructions/float_format.h"
#include "runtime/simulator/mbarriers.h"

namespace warpstop::simulator {
namespace {

enum class Result : uint8_t { kNone, kOldValue, kWhetherSwapped, kSwappedLanes };

/// Where an atomic's operands and results go.
struct AtomicForm {
  Space space;
  Result result;
  uint32_t bytes;
  bool is_float = false;
};

AddressLayout atomic_layout(const Decoder& d, AtomicForm form) {
  if (form.result == Result::kNone) return {.descriptor = d.sm() >= 100 ? kReductionDescriptor100 : kAtomicDescriptor};
  if (d.sm() < 100 || form.space == Space::kShared) return {kRc, kAtomicDescriptor, kAtomicWideRegister};
  const bool has_uniform = d.form() == kRImmediateR;
  return {kRc, form.is_float ? kFloatAtomicDescriptor100 : kDescriptor, kAtomicWideRegister100,
          has_uniform ? kShortOffset100 : kAddressOffset};
}

WideSource atomic_operand(Decoder& d, Field field, uint32_t bytes) {
  return bytes == 8 ? d.pair_at(field) : WideSource{d.register_at(field), {}};
}

// `update` gives the new value from the old one and the operands B and C.
template <typename F>
Action atomic_action(Decoder& d, AtomicForm form, WideSource b, WideSource c, F update) {
  const Space space = form.space;
  const Result result = form.result;
  const uint32_t bytes = form.bytes;
  const bool reports_success = space != Space::kShared && result != Result::kNone;
  if (space != Space::kShared) {
    d.expect(kWideAddress, 1);
    ignore_ordering(d);
  }
  const MemoryOperand operand(d, space, atomic_layout(d, form));
  const bool has_destination = result != Result::kNone && result != Result::kSwappedLanes;
  const Destination to = has_destination ? d.destination(bytes / 4) : Destination{};
  const Predicate done =
      reports_success || result == Result::kSwappedLanes ? d.predicate_destination(kPredicateOut) : Predicate{};
  return [=](Warp& warp) {
    const DoubleWords addresses = operand.addresses(warp), first = warp.read(b), second = warp.read(c);
    DoubleWords results{};
    // Local memory has no atomics, and shared memory none on floats. The compiler asks which lanes were served.
    LaneMask served = warp.executing();
    if (space == Space::kGeneric && done.index != Predicate::kTrue) {
      served &= lanes_where([&](unsigned lane) {
        const Space found = warp.space_of(addresses[lane]);
        return found == Space::kGlobal || (found == Space::kCluster && !form.is_float);
      });
    }
    for (const unsigned lane : EachLane{served}) {
      std::byte* place = warp.locate(space, lane, addresses[lane], bytes, "atomic");
      std::memcpy(&results[lane], place, bytes);
      const uint64_t updated = update(results[lane], first[lane], second[lane]);
      std::memcpy(place, &updated, bytes);
      if (result == Result::kSwappedLanes && results[lane] != first[lane]) served &= ~lane_bit(lane);
      if (result == Result::kWhetherSwapped) results[lane] = results[lane] == first[lane];
    }
    warp.write(done, served);
    if (bytes == 8) return warp.write(to, results);
    warp.write(to, low_words(results));
  };
}

enum class FloatType : uint8_t { kHalves = 0, kBrainHalves = 3, kSingleFlushed = 9, kDoubleWide = 15 };

Action float_addition(Decoder& d, Space space, Result result, FloatType type) {
  using enum FloatType;
  const uint32_t bytes = type == kDoubleWide ? 8 : 4;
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
  return atomic_action(d, {space, result, bytes, true}, atomic_operand(d, kRb, bytes), {}, update);
}

template <Space kSpace, Result kResult>
Action atomic_float_add(Decoder& d) {
  using enum FloatType;
  const auto type = static_cast<FloatType>(d.bits(kAtomicFloatType));
  if (type != kHalves && type != kBrainHalves && type != kSingleFlushed && type != kDoubleWide)
    d.refuse(kAtomicFloatType);
  return float_addition(d, kSpace, kResult, type);
}

enum class AtomicOperation : uint8_t {
  kAdd,
  kMin,
  kMax,
  kIncrement,
  kDecrement,
  kAnd,
  kOr,
  kXor,
  kExchange,
  kArrive,
  kCountLanes
};

AtomicOperation atomic_operation(Decoder& d, Space space, Result result) {
  using enum AtomicOperation;
  const uint32_t code = d.bits(result == Result::kNone ? kReductionOperation : kAtomicOperation);
  const auto operation = static_cast<AtomicOperation>(code);
  if (operation <= kExchange) return operation;
  if (space == Space::kShared && code == (d.sm() >= 90 ? 11 : 10)) return kCountLanes;
  if (space != Space::kShared || operation != kArrive || d.sm() >= 90) d.refuse(kAtomicOperation);
  return operation;
}

Action integer_update(Decoder& d, AtomicForm form, bool is_signed) {
  using enum AtomicOperation;
  const AtomicOperation operation = atomic_operation(d, form.space, form.result);
  const uint64_t sign = is_signed ? uint64_t{1} << (8 * form.bytes - 1) : 0;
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
      case kArrive: return after_plain_arrival(old);
      default: return old + 1;
    }
  };
  return atomic_action(d, form, operation > kExchange ? WideSource{} : atomic_operand(d, kRb, form.bytes), {}, update);
}

// Before sm_90, floating-point additions are further types of these opcodes.
template <Space kSpace, Result kResult>
Action atomic(Decoder& d) {
  enum Type : uint8_t { kU32, kS32, kU64, kF32, kF16x2, kS64, kF64, kTypes };
  if (d.sm() >= 90) return integer_update(d, {kSpace, kResult, d.bit(kWideAtomic) ? 8U : 4U}, d.bit(kSigned));
  if (!d.bit(kHasUniform) && kResult != Result::kNone) d.ignore(kRc);  // an unused register
  const uint32_t type = d.choice(kAtomicType, kSpace == Space::kShared ? kF32 : kTypes);
  switch (type) {
    case kF32: return float_addition(d, kSpace, kResult, FloatType::kSingleFlushed);
    case kF16x2: return float_addition(d, kSpace, kResult, FloatType::kHalves);
    case kF64: return float_addition(d, kSpace, kResult, FloatType::kDoubleWide);
    default: return integer_update(d, {kSpace, kResult, type >= kU64 ? 8U : 4U}, type == kS32 || type == kS64);
  }
}

template <Space kSpace, Result kReport = Result::kWhetherSwapped>
Action atomic_compare_and_swap(Decoder& d) {
  const uint32_t bytes = d.bit(kWideAtomic) ? 8 : 4;
  const bool only_report = kSpace != Space::kGlobal && d.bit(kOnlyReportsSwap);  // .CAST
  if (only_report) d.ignore(kMaySpin);  // .SPIN allows failures that do not happen here
  d.ignore(kSigned);
  return atomic_action(d, {kSpace, only_report ? kReport : Result::kOldValue, bytes}, atomic_operand(d, kRb, bytes),
                       atomic_operand(d, kRc, bytes),
                       [](uint64_t old, uint64_t expected, uint64_t wanted) { return old == expected ? wanted : old; });
}

constexpr Opcode kAtomicOpcodes[] = {
    {0x38a, "ATOM", atomic<Space::kGeneric, Result::kOldValue>, Queue::kGlobal},
    {0x98a, "ATOM", atomic<Space::kGeneric, Result::kOldValue>, Queue::kGlobal},
    {0x3a8, "ATOMG", atomic<Space::kGlobal, Result::kOldValue>, Queue::kGlobal},
    {0x9a8, "ATOMG", atomic<Space::kGlobal, Result::kOldValue>, Queue::kGlobal},
    {0x38c, "ATOMS", atomic<Space::kShared, Result::kOldValue>, Queue::kShared},
    {0x98c, "ATOMS", atomic<Space::kShared, Result::kOldValue>, Queue::kShared},
    {0xf8c, "ATOMS", atomic<Space::kShared, Result::kOldValue>, Queue::kShared},
    {0x98e, "REDG", atomic<Space::kGlobal, Result::kNone>, Queue::kGlobal},
    {0x38b, "ATOM.CAS", atomic_compare_and_swap<Space::kGeneric>, Queue::kGlobal},
    {0x3a9, "ATOMG.CAS", atomic_compare_and_swap<Space::kGlobal>, Queue::kGlobal},
    {0x38d, "ATOMS.CAS", atomic_compare_and_swap<Space::kShared>, Queue::kShared},
    row(0x58d, "ATOMS.CAST", atomic_compare_and_swap<Space::kShared, Result::kSwappedLanes>, Queue::kShared).on(100),
    row(0x3a2, "ATOM", atomic_float_add<Space::kGeneric, Result::kOldValue>, Queue::kGlobal).on(90),
    row(0x9a2, "ATOM", atomic_float_add<Space::kGeneric, Result::kOldValue>, Queue::kGlobal).on(90),
    row(0x3a3, "ATOMG", atomic_float_add<Space::kGlobal, Result::kOldValue>, Queue::kGlobal).on(90),
    row(0x9a3, "ATOMG", atomic_float_add<Space::kGlobal, Result::kOldValue>, Queue::kGlobal).on(90),
    row(0x9a6, "REDG", atomic_float_add<Space::kGlobal, Result::kNone>, Queue::kGlobal).on(90),
};

}  // namespace

std::span<const Opcode> atomic_opcodes() { return kAtomicOpcodes; }

}  // namespace warpstop::simulator
