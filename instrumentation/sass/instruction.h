#pragma once

#include <cstdint>

namespace warpstop::sass {

constexpr uint32_t kInstructionSize = 16;

/// A run of at most 64 bits of an instruction.
struct Field {
  unsigned low = 0, width = 0;
};

/// One 128-bit instruction word, as it lies in a cubin.
class Instruction {
 public:
  constexpr Instruction() = default;
  constexpr Instruction(uint64_t low, uint64_t high) : low_(low), high_(high) {}

  constexpr uint64_t get(Field field) const { return static_cast<uint64_t>(wide() >> field.low & mask(field)); }
  constexpr int64_t get_signed(Field field) const {
    return static_cast<int64_t>(get(field) << (64 - field.width)) >> (64 - field.width);
  }
  constexpr Instruction& set(Field field, uint64_t value) {
    const Wide word = (wide() & ~(mask(field) << field.low)) | (value & mask(field)) << field.low;
    low_ = static_cast<uint64_t>(word);
    high_ = static_cast<uint64_t>(word >> 64);
    return *this;
  }
  bool operator==(const Instruction&) const = default;

 private:
  using Wide = __uint128_t;
  constexpr Wide wide() const { return Wide{high_} << 64 | low_; }
  static constexpr Wide mask(Field field) { return (Wide{1} << field.width) - 1; }

  uint64_t low_ = 0, high_ = 0;
};

}  // namespace warpstop::sass
