#pragma once

#include <optional>
#include <string>

#include "runtime/api/checks.h"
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

struct Difference : api::Difference {
  Element element;
};

/// None if they are the same. Where one is longer, the rest of it does not count.
/// `operands` is the size of the numbers that the values were computed from, if that is known: a small difference of
/// large numbers has their rounding errors.
std::optional<Difference> difference(std::string buffer, Element element, ByteView first, ByteView second,
                                     double operands = 0);

/// The largest finite magnitude among floats; 0 for other elements.
double magnitude(Element element, ByteView values);

}  // namespace warpstop::compare
