#pragma once

#include <optional>
#include <string>

#include "support/bytes.h"

namespace warpstop::compare {

/// What a buffer is an array of.
struct Element {
  enum class Kind : uint8_t { kUnknown, kSigned, kUnsigned, kFloat, kBfloat16 };

  Kind kind = Kind::kUnknown;
  uint32_t size = 4;

  bool is_floating() const { return kind == Kind::kFloat || kind == Kind::kBfloat16; }
  /// As `--arg` spells it: "f32"; or "bf16". Empty for kUnknown.
  std::string name() const;
  static Element named(std::string_view name);
  bool operator==(const Element&) const = default;
};

/// How two versions of a buffer differ.
struct Difference {
  std::string buffer;
  Element element;
  bool guessed = false;  ///< the element's type was told from the values
  uint64_t elements = 0, differing = 0;
  bool last_bits = false;  ///< floats, and all as close as rounding leaves them

  // The first element that is further apart than that; or else the first that differs.
  uint64_t index = 0;
  std::string first, second;
  std::optional<uint64_t> ulps;  ///< for floats, unless one is a NaN
};

/// None if they are the same. Where one is longer, the rest of it does not count.
/// `operands` is the size of the numbers that the values were computed from, if that is known: a small difference of
/// large numbers has their rounding errors.
std::optional<Difference> difference(std::string buffer, Element element, ByteView first, ByteView second,
                                     double operands = 0);

/// The largest finite magnitude among floats; 0 for other elements.
double magnitude(Element element, ByteView values);

}  // namespace warpstop::compare
