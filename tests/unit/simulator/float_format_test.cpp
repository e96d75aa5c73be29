#include "runtime/simulator/instructions/float_format.h"

#include <doctest/doctest.h>

namespace warpstop::simulator {

TEST_CASE("every half and bfloat16 survives a round trip") {
  for (const FloatFormat format : {kHalf, kBrainHalf}) {
    for (uint64_t bits = 0; bits <= 0xffff; ++bits) {
      REQUIRE(format.encode(format.decode(bits)) == (format.is_nan(bits) ? 0x7fff : bits));
    }
  }
}

TEST_CASE("rounding agrees with the host's, and the directed modes bracket the value") {
  uint64_t bits = 1;
  for (int i = 0; i < 20000; ++i) {
    bits = bits * 6364136223846793005 + 1442695040888963407;
    // From far below the denormals to past the largest float, with few enough digits for ties to be common.
    const double value = std::ldexp(static_cast<int64_t>(bits) >> (i % 2 == 0 ? 38 : 11), i % 340 - 210);
    REQUIRE(kSingle.encode(value) == std::bit_cast<uint32_t>(static_cast<float>(value)));
    const float down = as_float(kSingle.encode(value, Rounding::kDown)),
                up = as_float(kSingle.encode(value, Rounding::kUp));
    REQUIRE((down <= value && value <= up));
    REQUIRE((down == value ? up == value : std::nextafter(down, INFINITY) == up));
    REQUIRE(as_float(kSingle.encode(value, Rounding::kTowardZero)) == (value < 0 ? up : down));
    REQUIRE(as_double(kDouble.encode(false, bits, 0, Rounding::kNearest)) == static_cast<double>(bits));
  }
}

TEST_CASE("a tiny addend breaks a tie") {
  const double tie = 1 + 1.0 / 256;
  CHECK(kBrainHalf.encode(add_for_narrowing(tie, 0)) == 0x3f80);
  CHECK(kBrainHalf.encode(add_for_narrowing(tie, 1e-30)) == 0x3f81);
}

}  // namespace warpstop::simulator
