#pragma once

#include "runtime/simulator/instructions/families.h"

namespace warpstop::simulator {

/// Where the optional uniform part of a memory operand is encoded, which differs between instructions.
struct AddressLayout {
  unsigned uniform_field = 64;
  unsigned descriptor_bit = 76;     ///< set if the uniform registers hold a descriptor, and not a base
  unsigned wide_register_bit = 90;  ///< set if, next to a uniform part, the register is a pair
  unsigned offset_field = 40, offset_bits = 24;
};

/// A memory operand: a register, a uniform register and an offset, added.
class MemoryOperand {
 public:
  MemoryOperand(Decoder& d, Space space, AddressLayout layout = {});

  DoubleWords addresses(const Warp& warp) const;

 private:
  WideSource base_, uniform_;
  std::optional<WideSource> descriptor_;
  int64_t offset_;
  unsigned scale_ = 0;
  bool narrow_;
};

/// Skips the fields that give an access's ordering, scope and cache policy: here all accesses are in order.
void ignore_ordering(Decoder& d);

}  // namespace warpstop::simulator
