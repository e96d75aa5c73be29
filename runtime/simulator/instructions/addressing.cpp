#include "runtime/simulator/instructions/addressing.h"

namespace warpstop::simulator {

MemoryOperand::MemoryOperand(Decoder& d, Space space, AddressLayout layout)
    : offset_(d.signed_bits(layout.offset)), narrow_(space != Space::kGlobal && space != Space::kGeneric) {
  const bool has_uniform = layout.allows_uniform && d.bit(kHasUniform);
  if (narrow_) {
    base_.low = d.a();
    if (has_uniform) uniform_.low = d.uniform_at(layout.uniform);
    if (space == Space::kShared && layout.allows_scale) scale_ = std::array{0, 2, 3, 4}[d.bits(kAddressScale)];
    return;
  }
  base_ = !has_uniform || d.bit(layout.wide_register) ? d.pair_at(kRa) : WideSource{d.a(), {}};
  if (!has_uniform) return;
  const WideSource pair = d.uniform_pair_at(layout.uniform);
  if (d.sm() >= 80 && d.bit(layout.descriptor)) {
    descriptor_ = pair;
  } else {
    uniform_ = pair;
  }
}

DoubleWords MemoryOperand::addresses(const Warp& warp) const {
  if (narrow_) {
    const uint32_t offset = warp.read(uniform_.low)[0] + offset_;
    return map_lanes([&](uint32_t base) -> Address { return (base << scale_) + offset; }, warp.read(base_.low));
  }
  if (descriptor_ && warp.environment().machine.options.strict && warp.read(*descriptor_)[0] != kMemoryDescriptor) {
    throw Error("UR{} does not hold the memory descriptor", descriptor_->low.index);
  }
  const Address offset = offset_ + (uniform_.low.file == File::kUniform ? warp.read(uniform_)[0] : 0);
  return map_lanes([offset](Address base) { return base + offset; }, warp.read(base_));
}

AccessSize::AccessSize(Decoder& d) {
  const uint32_t code = d.choice(kAccessSize, d.sm() == 75 ? 8 : 7);  // .U.128 is the eighth
  bytes = std::array{1, 1, 2, 2, 4, 8, 16, 16}[code];
  is_signed = code == 1 || code == 3;
}

Payload read_payload(const Warp& warp, Source first, AccessSize size) {
  Payload payload;
  for (unsigned word = 0; word < size.words(); ++word) {
    payload[word] = warp.read(first);
    if (first.file == File::kRegister) ++first.index;
  }
  return payload;
}

void ignore_ordering(Decoder& d) {
  if (d.sm() == 75) d.ignore(kPrivateAccess);
  d.ignore(kOrdering);
  d.ignore(kCachePolicy);
}

}  // namespace warpstop::simulator
