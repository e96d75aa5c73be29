// Conversions between floating-point formats and integers.

#include "runtime/simulator/instructions/families.h"
#include "runtime/simulator/instructions/float_format.h"

namespace warpstop::simulator {
namespace {

FloatFormat format_field(Decoder& d, Field field) {
  switch (d.bits(field)) {
    case 1: return kHalf;
    case 2: return kSingle;
    case 3: return kDouble;
    case 4: return kBrainHalf;
    default: d.refuse(field);
  }
}

Rounding conversion_rounding(Decoder& d) { return static_cast<Rounding>(d.bits(kRounding)); }

// `f` takes the operand's bits and gives the result's. An operand narrower than its register can be any part of it.
template <typename F>
Action convert(Decoder& d, unsigned from_width, Signs signs, unsigned to_width, F f) {
  const WideSource from =
      from_width == 64 ? Decoder::widen(d.only_b(signs, 2), signs) : WideSource{d.only_b(signs), {}};
  const unsigned shift =
      from_width < 32 && !d.has_immediate() ? from_width * d.choice(kSourcePart, 32 / from_width) : 0;
  if (to_width == 64)
    return lanewise(
        d.destination(2), [=](uint64_t bits) -> uint64_t { return f(bits >> shift); }, from);
  return lanewise(
      d.destination(), [=](uint64_t bits) -> uint32_t { return f(bits >> shift); }, from);
}

template <typename F>
Action convert_float(Decoder& d, FloatFormat from, unsigned to_width, F f) {
  const bool flush = d.bit(kFlushToZero) && from.width() == 32;
  return convert(d, from.width(), from.width() == 16 ? Signs::kHalves : Signs::kFloat, to_width,
                 [=](uint64_t bits) { return f(flush ? from.flush(bits) : bits); });
}

// A NaN keeps its sign and the top of its payload if either format is a double.
uint64_t convert_nan(uint64_t bits, FloatFormat from, FloatFormat to) {
  if (from.width() != 64 && to.width() != 64) return to.canonical_nan();
  const uint64_t payload = bits << (64 - from.fraction_bits) >> (64 - to.fraction_bits);
  return ((bits & from.sign()) != 0 ? to.sign() : 0) | to.infinity() | to.quiet_bit() | payload;
}

Action f2f(Decoder& d) {
  const FloatFormat from = format_field(d, kFromFormat), to = format_field(d, kToFormat);
  const bool flush = d.bit(kFlushToZero) && to.width() == 32;
  return convert_float(d, from, to.width(), [=, rounding = conversion_rounding(d)](uint64_t bits) {
    const uint64_t result = from.is_nan(bits) ? convert_nan(bits, from, to) : to.encode(from.decode(bits), rounding);
    return flush ? to.flush(result) : result;
  });
}

Action frnd(Decoder& d) {
  const FloatFormat from = format_field(d, kFromFormat), to = format_field(d, kToFormat);
  return convert_float(d, from, to.width(), [=, rounding = conversion_rounding(d)](uint64_t bits) {
    return from.is_nan(bits) ? convert_nan(bits, from, to) : to.encode(round_to_integer(from.decode(bits), rounding));
  });
}

struct IntegerFormat {
  unsigned width;
  bool is_signed;

  uint64_t top_bit() const { return uint64_t{1} << (width - 1); }
  uint64_t highest() const { return top_bit() - 1 + (is_signed ? 0 : top_bit()); }
  int64_t lowest() const { return is_signed ? static_cast<int64_t>(0 - top_bit()) : 0; }

  /// `whole` is an integer or infinite.
  uint64_t clamp(double whole) const {
    if (whole >= static_cast<double>(highest())) return highest();
    if (whole <= static_cast<double>(lowest())) return lowest();
    return whole < 0 ? static_cast<int64_t>(whole) : static_cast<uint64_t>(whole);
  }
};

Action f2i(Decoder& d) {
  const FloatFormat from = format_field(d, kFromFormat);
  const IntegerFormat to{8U << d.bits(kToIntegerSize), d.bit(kToSigned)};
  const uint64_t for_nan = d.bit(kNanToZero) ? 0 : to.top_bit();
  return convert_float(d, from, to.width, [=, rounding = conversion_rounding(d)](uint64_t bits) {
    return from.is_nan(bits) ? for_nan : to.clamp(round_to_integer(from.decode(bits), rounding));
  });
}

Action i2f(Decoder& d) {
  const IntegerFormat from{8U << d.bits(kFromIntegerSize), d.bit(kFromSigned)};
  const FloatFormat to = format_field(d, kToFormat);
  return convert(d, from.width, Signs::kNone, to.width(), [=, rounding = conversion_rounding(d)](uint64_t bits) {
    const uint64_t value = from.width == 64 ? bits : extend(bits, from.width, from.is_signed);
    const bool negative = from.is_signed && value >> 63 != 0;
    return to.encode(negative, negative ? 0 - value : value, 0, rounding);
  });
}

// Packs A and B, saturated, beneath whatever fits of C.
template <typename F>
Action pack_integers(Decoder& d, IntegerFormat to, F value_of) {
  const auto f = [=, shift = d.bit(kHighHalfOfC) ? 16 : 0](uint32_t a, uint32_t b, uint32_t c) -> uint32_t {
    const auto part = [&](uint32_t bits) { return to.clamp(value_of(bits)) & (2 * to.top_bit() - 1); };
    return (uint64_t{c >> shift} << to.width | part(a)) << to.width | part(b);
  };
  return lanewise(d.destination(), f, d.a(), d.b(), d.c());
}

IntegerFormat small_integer_field(Decoder& d) { return {d.bit(kPacksHalves) ? 16U : 8U, d.bit(kPacksSigned)}; }

Action f2ip(Decoder& d) {
  d.expect(kPacksNanAsZero, 1);  // .NTZ: NaN becomes zero
  return pack_integers(d, {8, d.bit(kPacksSigned)}, [rounding = conversion_rounding(d)](uint32_t bits) {
    return kSingle.is_nan(bits) ? 0 : round_to_integer(as_float(bits), rounding);
  });
}

Action i2ip(Decoder& d) {
  d.expect(kPackSaturates, d.sm() >= 90);  // .SAT
  return pack_integers(d, small_integer_field(d), [](uint32_t bits) -> double { return static_cast<int32_t>(bits); });
}

Action i2i(Decoder& d) {
  const auto f = [to = small_integer_field(d)](uint32_t bits) -> uint32_t {
    return to.clamp(static_cast<int32_t>(bits));
  };
  return lanewise(d.destination(), f, d.only_b());
}

// Those that involve 64 bits have opcodes of their own.
constexpr Opcode kConversionOpcodes[] = {
    {0x104, "F2F", f2f, Queue::kSpecialFunction},
    {0x110, "F2F", f2f, Queue::kSpecialFunction},
    {0x105, "F2I", f2i, Queue::kSpecialFunction},
    {0x111, "F2I", f2i, Queue::kSpecialFunction},
    {0x106, "I2F", i2f, Queue::kSpecialFunction},
    {0x112, "I2F", i2f, Queue::kSpecialFunction},
    {0x107, "FRND", frnd, Queue::kSpecialFunction},
    {0x113, "FRND", frnd, Queue::kSpecialFunction},
    {0x045, "I2FP", i2f},
    {0x043, "F2IP", f2ip},
    {0x039, "I2IP", i2ip},
    {0x038, "I2I", i2i},
    uniform(0x05b, "UF2F", f2f).on(120),
    uniform(0x05c, "UF2I", f2i).on(120),
    uniform(0x05a, "UI2F", i2f).on(120),
    uniform(0x05d, "UFRND", frnd).on(120),
    uniform(0x05e, "UI2FP", i2f).on(120),
    uniform(0x059, "UF2IP", f2ip).on(120),
    uniform(0x04f, "UI2IP", i2ip).on(120),
    uniform(0x04e, "UI2I", i2i).on(120),
};

}  // namespace

std::span<const Opcode> conversion_opcodes() { return kConversionOpcodes; }

}  // namespace warpstop::simulator
