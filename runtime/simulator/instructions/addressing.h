#pragma once

#include "runtime/simulator/instructions/families.h"

namespace warpstop::simulator {

/// Where the optional uniform part of a memory operand is encoded, which differs between instructions.
struct AddressLayout {
  Field uniform = kRc;
  Field descriptor = kDescriptor;       ///< set if the uniform registers hold a descriptor, and not a base
  Field wide_register = kWideRegister;  ///< set if, next to a uniform part, the register is a pair
  Field offset = kAddressOffset;
  bool allows_uniform = true;
  bool allows_scale = true;  ///< of a shared address's register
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

/// The size of a load or a store.
struct AccessSize {
  explicit AccessSize(Decoder& d);

  unsigned words() const { return (bytes + 3) / 4; }

  uint32_t bytes;
  bool is_signed;
};

/// The registers that one access moves.
using Payload = std::array<Words, 4>;

Payload read_payload(const Warp& warp, Source first, AccessSize size);

inline void pack(const Payload& payload, unsigned lane, AccessSize size, std::byte* to) {
  if (size.bytes < 4) std::memcpy(to, &payload[0][lane], size.bytes);
  for (unsigned word = 0; word < size.bytes / 4; ++word) std::memcpy(to + 4 * word, &payload[word][lane], 4);
}

inline void unpack(const std::byte* from, AccessSize size, Payload& payload, unsigned lane) {
  if (size.bytes >= 4) {
    for (unsigned word = 0; word < size.bytes / 4; ++word) std::memcpy(&payload[word][lane], from + 4 * word, 4);
    return;
  }
  const uint32_t value = std::to_integer<uint32_t>(from[0]) | std::to_integer<uint32_t>(from[size.bytes - 1]) << 8;
  payload[0][lane] = extend(value, 8 * size.bytes, size.is_signed);
}

inline void write_payload(Warp& warp, Destination to, AccessSize size, const Payload& payload) {
  for (unsigned word = 0; word < size.words(); ++word) warp.write(to + word, payload[word]);
}

/// Skips the fields that give an access's ordering, scope and cache policy: here all accesses are in order.
void ignore_ordering(Decoder& d);

}  // namespace warpstop::simulator
