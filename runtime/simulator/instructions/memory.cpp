// Loads and stores.

#include "runtime/simulator/block.h"
#include "runtime/simulator/instructions/addressing.h"

namespace warpstop::simulator {
namespace {

void decode_modifiers(Decoder& d, Space space) {
  if (space == Space::kLocal) d.ignore(kCachePolicy);
  if (space == Space::kLocal || space == Space::kShared) return;
  d.expect(kWideAddress, 1);
  ignore_ordering(d);
}

// A generic access with no uniform part has room for a longer offset.
AddressLayout access_layout(Decoder& d, Space space, Field uniform) {
  if (space == Space::kGeneric && !d.bit(kHasUniform)) return {.offset = kImmediate32};
  return {.uniform = uniform};
}

template <Space kSpace>
Action load(Decoder& d) {
  decode_modifiers(d, kSpace);
  if (kSpace == Space::kShared && d.sm() == 75) d.ignore(kPairedLanes);  // .U: the lanes' addresses come in pairs
  if (kSpace == Space::kGlobal) d.expect(kPredicateOut, Predicate::kTrue);
  if (kSpace == Space::kGlobal || kSpace == Space::kGeneric) d.ignore(kPrefetchSize);
  const AccessSize size(d);
  const MemoryOperand operand(d, kSpace, access_layout(d, kSpace, kRb));
  return [=, to = d.destination(size.words())](Warp& warp) {
    const DoubleWords addresses = operand.addresses(warp);
    Payload payload;
    for (const unsigned lane : EachLane{warp.executing()}) {
      unpack(warp.locate(kSpace, lane, addresses[lane], size.bytes, "load"), size, payload, lane);
    }
    write_payload(warp, to, size, payload);
  };
}

template <Space kSpace>
Action store(Decoder& d) {
  decode_modifiers(d, kSpace);
  const AccessSize size(d);
  const AddressLayout layout = access_layout(d, kSpace, kRc);
  const MemoryOperand operand(d, kSpace, layout);
  return [=, data = d.register_at(layout.offset.first == kRb.first ? kRc : kRb, size.words())](Warp& warp) {
    const DoubleWords addresses = operand.addresses(warp);
    const Payload payload = read_payload(warp, data, size);
    for (const unsigned lane : EachLane{warp.executing()}) {
      pack(payload, lane, size, warp.locate(kSpace, lane, addresses[lane], size.bytes, "store"));
    }
  };
}

Action load_constant(Decoder& d, Source index, Source constant) {
  const AccessSize size(d);
  const Destination to = d.destination(size.words());
  if (index.file == File::kImmediate && size.bytes >= 4 && constant.index % size.bytes == 0) {
    return [=](Warp& warp) {
      Source from = constant;
      for (unsigned word = 0; word < size.words(); ++word, from.index += 4) warp.write(to + word, warp.read(from));
    };
  }
  return [=](Warp& warp) {
    const Words indexes = warp.read(index);
    Payload payload;
    std::array<std::byte, 16> bytes;
    std::optional<uint32_t> fetched;
    for (const unsigned lane : EachLane{warp.executing()}) {
      const uint32_t offset = (indexes[lane] + constant.index) & 0xffff;
      if (offset != fetched) {
        if (offset % size.bytes != 0)
          throw LaneError(lane, "misaligned address {:#x} in a {}-byte constant load", offset, size.bytes)
              .caused_by(Cause::kMisalignedAddress);
        warp.read_constant(constant.bank, offset, std::span(bytes).first(size.bytes));
        fetched = offset;
      }
      unpack(bytes.data(), size, payload, lane);
    }
    write_payload(warp, to, size, payload);
  };
}

Action ldc(Decoder& d) { return load_constant(d, d.a(), d.constant()); }
Action uldc(Decoder& d) { return load_constant(d, {}, d.constant()); }
Action ldcu(Decoder& d) { return load_constant(d, d.a(), d.constant(kLongConstantOffset)); }

// Tests which space a generic address is in.
Action qspc(Decoder& d) {
  d.expect(kRd, 0xff);
  d.expect(kWideAddress, 1);
  const Space wanted =
      std::array{Space::kGlobal, Space::kLocal, Space::kShared, Space::kCluster}[d.bits(kQueriedSpace)];
  const MemoryOperand operand(d, Space::kGeneric, {.uniform = kRb});
  return [=, out = d.predicate_destination(kPredicateOut)](Warp& warp) {
    const DoubleWords addresses = operand.addresses(warp);
    const Address own_shared = warp.layout().shared_window + warp.block().rank() * kWindowSize;
    const auto is_there = [&](unsigned lane) {
      if (wanted == Space::kShared) return addresses[lane] - own_shared < kWindowSize;
      return warp.space_of(addresses[lane]) == wanted;
    };
    warp.write(out, lanes_where(is_there));
  };
}

constexpr Opcode kMemoryOpcodes[] = {
    {0x980, "LD", load<Space::kGeneric>, Queue::kGlobal},
    {0x381, "LDG", load<Space::kGlobal>, Queue::kGlobal},
    {0x981, "LDG", load<Space::kGlobal>, Queue::kGlobal},
    {0x983, "LDL", load<Space::kLocal>, Queue::kGlobal},
    {0x984, "LDS", load<Space::kShared>, Queue::kShared},
    {0x385, "ST", store<Space::kGeneric>, Queue::kGlobal},
    {0x985, "ST", store<Space::kGeneric>, Queue::kGlobal},
    {0x386, "STG", store<Space::kGlobal>, Queue::kGlobal},
    {0x986, "STG", store<Space::kGlobal>, Queue::kGlobal},
    {0x387, "STL", store<Space::kLocal>, Queue::kGlobal},
    {0x987, "STL", store<Space::kLocal>, Queue::kGlobal},
    {0x388, "STS", store<Space::kShared>, Queue::kShared},
    {0x988, "STS", store<Space::kShared>, Queue::kShared},
    {0xb82, "LDC", ldc, Queue::kConstant},
    uniform(0xab9, "ULDC", uldc).on(75, 90),
    uniform(0xabb, "ULDC", ldc).on(75, 90),
    uniform(0x7ac, "LDCU", ldcu, Queue::kUniformConstant).on(100),
    {0x3aa, "QSPC", qspc, Queue::kShared},
    {0x9aa, "QSPC", qspc, Queue::kShared},
};

}  // namespace

std::span<const Opcode> memory_opcodes() { return kMemoryOpcodes; }

}  // namespace warpstop::simulator
