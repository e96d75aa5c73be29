// F2FP: conversions to and from floats that are narrower than a register.

#include <algorithm>

#include "runtime/simulator/instructions/families.h"
#include "runtime/simulator/instructions/float_format.h"

namespace warpstop::simulator {
namespace {

/// E4M3 or E5M2. E4M3 has no infinity, so it is handled as a scaled format with one more bit of exponent.
class ByteFloat {
 public:
  explicit ByteFloat(bool is_e4m3)
      : format_{5, is_e4m3 ? 3U : 2U}, scale_(is_e4m3 ? 256 : 1), largest_(is_e4m3 ? 0x7e : 0x7b) {}

  double decode(uint32_t bits) const {
    if ((bits & kNan) == kNan) return NAN;
    return std::copysign(format_.decode(bits & kNan) * scale_, (bits & kSign) != 0 ? -1 : 1);
  }
  /// What is too large becomes the largest finite value.
  uint32_t encode(double value) const {
    if (std::isnan(value)) return kNan;
    return std::min(format_.encode(std::abs(value) / scale_), largest_) | (std::signbit(value) ? kSign : 0);
  }

 private:
  static constexpr uint32_t kSign = 0x80, kNan = 0x7f;

  FloatFormat format_;
  double scale_;
  uint64_t largest_;
};

auto relu_field(Decoder& d) {
  return [relu = d.bit(kPackRelu)](double value) { return relu && value <= 0 ? 0 : value; };
}

// Packs the floats A and B, or the halves of B, into two bytes beneath a half of C.
Action pack_byte_floats(Decoder& d) {
  const bool from_halves = d.bit(kFromHalves);
  d.expect(kBytePacking, from_halves ? 1 : 3);  // .SATFINITE, and the way of packing
  d.expect(kBytesMergeC, 1);
  const auto f = [=, to = ByteFloat(d.bit(kToE4m3)), relu = relu_field(d)](uint32_t a, uint32_t b, uint32_t c) {
    const double high = from_halves ? kHalf.decode(b >> 16) : as_float(a);
    const double low = from_halves ? kHalf.decode(b) : as_float(b);
    return c << 16 | to.encode(relu(high)) << 8 | to.encode(relu(low));
  };
  return lanewise(d.destination(), f, d.a(), d.b(), d.c());
}

// The fields of A and C are not used.
Action convert_only_b(Decoder& d, const auto& f) {
  d.expect(kPacksOnlyB, 1);
  d.ignore(kRa);
  d.ignore(kRc);
  return lanewise(d.destination(), f, d.only_b());
}

Action unpack_byte_floats(Decoder& d) {
  const auto f = [from = ByteFloat(d.bit(kFromE4m3)), relu = relu_field(d),
                  shift = d.bit(kFromHighBytes) ? 16 : 0](uint32_t b) -> uint32_t {
    return kHalf.encode(relu(from.decode(b >> (shift + 8)))) << 16 | kHalf.encode(relu(from.decode(b >> shift)));
  };
  return convert_only_b(d, f);
}

Rounding nearest_or_toward_zero(Decoder& d) {
  const auto rounding = static_cast<Rounding>(d.bits(kPackRounding));
  if (rounding == Rounding::kDown || rounding == Rounding::kUp) d.refuse(kPackRounding);
  return rounding;
}

Action round_to_tf32(Decoder& d) {
  d.expect(kTf32Packing, 5);  // .TF32.F32.PACK_B
  const auto f = [relu = relu_field(d), rounding = nearest_or_toward_zero(d)](uint32_t b) -> uint32_t {
    constexpr FloatFormat kTf32{8, 10};
    return kTf32.encode(relu(as_float(b)), rounding) << (kSingle.width() - kTf32.width());
  };
  return convert_only_b(d, f);
}

// Packs A and B into two halves; or, with .MERGE_C, B beneath a half of C.
Action pack_halves(Decoder& d) {
  const FloatFormat to = d.bit(kToBfloat16) ? kBrainHalf : kHalf;
  const bool relu = d.bit(kPackRelu), finite = d.bit(kSaturatesFinite), merge = d.bit(kMergesC);
  const Rounding rounding = nearest_or_toward_zero(d);
  const auto narrow = [=](uint32_t bits) -> uint32_t {
    const uint32_t result = to.encode(relu && as_float(bits) <= 0 ? 0 : as_float(bits), rounding);
    return finite && (result & ~to.sign()) == to.infinity() ? result - 1 : result;
  };
  const auto f = [=, shift = d.bit(kHighHalfOfC) ? 16 : 0](uint32_t a, uint32_t b, uint32_t c) {
    return (merge ? c >> shift : narrow(a)) << 16 | narrow(b);
  };
  return lanewise(d.destination(), f, d.a(), d.b(), d.c());
}

Action f2fp(Decoder& d) {
  if (d.sm() >= 89 && d.bit(kToBytes)) return pack_byte_floats(d);
  if (d.sm() >= 89 && d.bit(kFromBytes)) return unpack_byte_floats(d);
  if (d.sm() >= 90 && d.bit(kToTf32)) return round_to_tf32(d);
  return pack_halves(d);
}

constexpr Opcode kFloatPackingOpcodes[] = {
    {0x03e, "F2FP", f2fp},
    uniform(0x0ba, "UF2FP", f2fp).on(86),
};

}  // namespace

std::span<const Opcode> float_packing_opcodes() { return kFloatPackingOpcodes; }

}  // namespace warpstop::simulator
