// Every form that sass::Arithmetic emits, as nvdisasm reads it.

#include "instrumentation/sass/arithmetic.h"

#include <doctest/doctest.h>

#include <bit>

#include "tests/unit/sass/listing.h"

namespace warpstop::sass {
namespace {

TEST_CASE("nvdisasm reads each arithmetic form as what it is meant to be") {
  using enum Number;
  Assembler code(architecture(90), {});
  Arithmetic math(code, P6);
  const Reg to{10}, a{20}, b{30}, c{40};
  const auto half = std::bit_cast<uint32_t>(0.5F);
  std::vector<std::string> expected;
  const auto gives = [&](auto... lines) { (expected.emplace_back(lines), ...); };

  math.add(kS32, to, a, b), gives("IADD3 R10, R20, R30, RZ");
  math.subtract(kU32, to, a, b, !P2), gives("@!P2 IADD3 R10, R20, -R30, RZ");
  math.subtract(kU32, to, a, 5U), gives("IADD3 R10, R20, -0x5, RZ");
  math.add(kU64, to, a, b), gives("IADD3 R10, P6, R20, R30, RZ", "IADD3.X R11, R21, R31, RZ, P6, !PT");
  math.subtract(kS64, to, RZ, b, P0),
      gives("@P0 IADD3 R10, P6, RZ, -R30, RZ", "@P0 IADD3.X R11, RZ, ~R31, RZ, P6, !PT");
  math.add(kF32, to, a, b), gives("FADD R10, R20, R30");
  math.subtract(kF32, to, a, b), gives("FADD R10, R20, -R30");
  math.subtract(kF32, to, a, half), gives("FADD R10, R20, -0.5");
  math.add(kF64, to, a, b), gives("DADD R10, R20, R30");
  math.subtract(kF64, to, a, b), gives("DADD R10, R20, -R30");

  math.multiply(kS32, to, a, 3U), gives("IMAD R10, R20, 0x3, RZ");
  math.multiply(kU64, to, a, b, c);
  gives("IMAD R40, R20, R31, RZ", "IMAD R40, R21, R30, R40", "IMAD.WIDE.U32 R10, R20, R30, RZ",
        "IADD3 R11, R11, R40, RZ");
  math.multiply(kF32, to, a, b), gives("FMUL R10, R20, R30");
  math.multiply(kF32, to, a, half), gives("FMUL R10, R20, 0.5");
  math.multiply(kF64, to, a, b), gives("DMUL R10, R20, R30");
  math.fused_add(to, a, b, c), gives("DFMA R10, R20, R30, R40");
  math.fused_subtract(to, a, b, c), gives("DFMA R10, -R20, R30, R40");
  math.approximate_reciprocal(kF32, to, a), gives("MUFU.RCP R10, R20");
  math.approximate_reciprocal(kF64, to, a), gives("MUFU.RCP64H R11, R21");

  math.bit_xor(to, a, b), gives("LOP3.LUT R10, R20, R30, RZ, 0x3c, !PT");
  math.bit_xor(to, a, 9U), gives("LOP3.LUT R10, R20, 0x9, RZ, 0x3c, !PT");
  math.shift_left(kU64, to, a, b), gives("SHF.L.U64.HI R11, R20, R30, R21", "SHF.L.U32 R10, R20, R30, RZ");
  math.shift_right(kU64, to, a, 7U), gives("SHF.R.U64 R10, R20, 0x7, R21", "SHF.R.U32.HI R11, RZ, 0x7, R21");
  math.shift_right(kS64, to, a, b), gives("SHF.R.S64 R10, R20, R30, R21", "SHF.R.S32.HI R11, RZ, R30, R21");
  math.shift_right(kS32, to, a, 31U), gives("SHF.R.S32.HI R10, RZ, 0x1f, R20");

  math.compare(kS32, P2, a, Compare::kLess, 4U, !P3), gives("ISETP.LT.AND P2, PT, R20, 0x4, !P3");
  math.compare(kU32, P2, a, Compare::kLessEqual, b), gives("ISETP.LE.U32.AND P2, PT, R20, R30, PT");
  math.compare(kS64, P2, a, Compare::kLess, RZ, P3);
  gives("ISETP.LT.U32.AND P6, PT, R20, RZ, PT", "ISETP.LT.AND.EX P2, PT, R21, RZ, P3, P6");
  math.compare(kU64, P2, a, Compare::kEqual, b);
  gives("ISETP.EQ.U32.AND P6, PT, R20, R30, PT", "ISETP.EQ.U32.AND.EX P2, PT, R21, R31, PT, P6");
  math.compare(kF32, P2, a, Compare::kNotEqual, b), gives("FSETP.NEU.AND P2, PT, R20, R30, PT");
  math.compare(kF32, P2, a, Compare::kLess, half), gives("FSETP.LT.AND P2, PT, R20, 0.5, PT");
  math.compare(kF64, P2, a, Compare::kLessEqual, b, P3), gives("DSETP.LE.AND P2, PT, R20, R30, P3", "NOP");
  math.select(to, a, b, P2), gives("SEL R10, R20, R30, P2");
  math.select(to, RZ, 1U, !P2), gives("SEL R10, RZ, 0x1, !P2");

  for (const Number integer : {kU32, kS32, kU64, kS64}) {
    for (const Number real : {kF32, kF64}) {
      math.convert(real, to, integer, a);
      math.convert(integer, to, real, a);
    }
  }
  gives("I2F.U32 R10, R20", "F2I.U32.TRUNC.NTZ R10, R20", "I2F.F64.U32 R10, R20", "F2I.U32.F64.TRUNC R10, R20");
  gives("I2F R10, R20", "F2I.TRUNC.NTZ R10, R20", "I2F.F64 R10, R20", "F2I.F64.TRUNC R10, R20");
  gives("I2F.U64 R10, R20", "F2I.U64.TRUNC R10, R20", "I2F.F64.U64 R10, R20", "F2I.U64.F64.TRUNC R10, R20");
  gives("I2F.S64 R10, R20", "F2I.S64.TRUNC R10, R20", "I2F.F64.S64 R10, R20", "F2I.S64.F64.TRUNC R10, R20");
  math.convert(kF32, to, kF64, a), gives("F2F.F32.F64 R10, R20");
  math.convert(kF64, to, kF32, a), gives("F2F.F64.F32 R10, R20");
  math.widen_half(to, a), gives("HADD2.F32 R10, -RZ, R20.H0_H0");
  math.load_constant(to, 3, a, Width::k64), gives("LDC.64 R10, c[0x3][R20]");
  math.load_constant(to, 0, a, Width::kU8), gives("LDC.U8 R10, c[0x0][R20]");

  REQUIRE(code.here() == expected.size() * kInstructionSize);
  const std::vector<std::string> listing = listing_of(code.finish());
  REQUIRE(listing.size() > expected.size());
  for (size_t i = 0; i < expected.size(); ++i) CHECK(listing[i] == expected[i]);
}

}  // namespace
}  // namespace warpstop::sass
