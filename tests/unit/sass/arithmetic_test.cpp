// Every form that sass::Arithmetic emits, as nvdisasm reads it.

#include "instrumentation/sass/arithmetic.h"

#include <bit>

#include "tests/unit/sass/listing.h"

namespace warpstop::sass {
namespace {

struct ArithmeticForms : Listing {
  using Listing::Listing;
  using enum Number;

  Arithmetic math{a, P6};
  const Reg to{10}, x{20}, y{30}, z{40};
  const uint32_t half = std::bit_cast<uint32_t>(0.5F);

  /// For what runs on the unit for doubles.
  template <typename... Lines>
  void gives_wide(Lines... lines) {
    gives_nops(sm > 100 ? 5 : 0);
    gives(lines...);
  }
  std::string carried_sum(std::string_view sources) const {
    return fmt::format("IADD3.X R11, {}{}, RZ, P6, !PT", sm >= 100 ? "PT, PT, " : "", sources);
  }

  void emit() {
    sums_and_products();
    bits_and_comparisons();
    conversions();
  }

  void sums_and_products() {
    math.add(kS32, to, x, y), gives(sum("R10", "R20, R30"));
    math.subtract(kU32, to, x, y, !P2), gives("@!P2 " + sum("R10", "R20, -R30"));
    math.subtract(kU32, to, x, 5U), gives(sum("R10", "R20, -0x5"));
    math.add(kU64, to, x, y), gives(sum("R10", "R20, R30", "P6"), carried_sum("R21, R31"));
    math.subtract(kS64, to, RZ, y, P0), gives("@P0 " + sum("R10", "RZ, -R30", "P6"), "@P0 " + carried_sum("RZ, ~R31"));
    math.add(kF32, to, x, y), gives("FADD R10, R20, R30");
    math.subtract(kF32, to, x, y), gives("FADD R10, R20, -R30");
    math.subtract(kF32, to, x, half), gives("FADD R10, R20, -0.5");
    math.add(kF64, to, x, y), gives_wide("DADD R10, R20, R30");
    math.subtract(kF64, to, x, y), gives_wide("DADD R10, R20, -R30");

    math.multiply(kS32, to, x, 3U), gives("IMAD R10, R20, 0x3, RZ");
    math.multiply(kU64, to, x, y, z);
    gives("IMAD R40, R20, R31, RZ", "IMAD R40, R21, R30, R40", "IMAD.WIDE.U32 R10, R20, R30, RZ",
          sum("R11", "R11, R40"));
    math.multiply(kF32, to, x, y), gives("FMUL R10, R20, R30");
    math.multiply(kF32, to, x, half), gives("FMUL R10, R20, 0.5");
    math.multiply(kF64, to, x, y), gives_wide("DMUL R10, R20, R30");
    math.fused_add(to, x, y, z), gives_wide("DFMA R10, R20, R30, R40");
    math.fused_subtract(to, x, y, z), gives_wide("DFMA R10, -R20, R30, R40");
    math.approximate_reciprocal(kF32, to, x), gives("MUFU.RCP R10, R20");
    math.approximate_reciprocal(kF64, to, x), gives("MUFU.RCP64H R11, R21");
  }

  void bits_and_comparisons() {
    a.bit_xor(to, x, y), gives("LOP3.LUT R10, R20, R30, RZ, 0x3c, !PT");
    a.bit_xor(to, x, 9U), gives("LOP3.LUT R10, R20, 0x9, RZ, 0x3c, !PT");
    math.shift_left(kU64, to, x, y), gives("SHF.L.U64.HI R11, R20, R30, R21", "SHF.L.U32 R10, R20, R30, RZ");
    math.shift_right(kU64, to, x, 7U), gives("SHF.R.U64 R10, R20, 0x7, R21", "SHF.R.U32.HI R11, RZ, 0x7, R21");
    math.shift_right(kS64, to, x, y), gives("SHF.R.S64 R10, R20, R30, R21", "SHF.R.S32.HI R11, RZ, R30, R21");
    math.shift_right(kS32, to, x, 31U), gives("SHF.R.S32.HI R10, RZ, 0x1f, R20");

    math.compare(kS32, P2, x, Compare::kLess, 4U, !P3), gives("ISETP.LT.AND P2, PT, R20, 0x4, !P3");
    math.compare(kU32, P2, x, Compare::kLessEqual, y), gives("ISETP.LE.U32.AND P2, PT, R20, R30, PT");
    math.compare(kS64, P2, x, Compare::kLess, RZ, P3);
    gives("ISETP.LT.U32.AND P6, PT, R20, RZ, PT", "ISETP.LT.AND.EX P2, PT, R21, RZ, P3, P6");
    math.compare(kU64, P2, x, Compare::kEqual, y);
    gives("ISETP.EQ.U32.AND P6, PT, R20, R30, PT", "ISETP.EQ.U32.AND.EX P2, PT, R21, R31, PT, P6");
    math.compare(kF32, P2, x, Compare::kNotEqual, y), gives("FSETP.NEU.AND P2, PT, R20, R30, PT");
    math.compare(kF32, P2, x, Compare::kLess, half), gives("FSETP.LT.AND P2, PT, R20, 0.5, PT");
    math.compare(kF64, P2, x, Compare::kLessEqual, y, P3), gives_wide("DSETP.LE.AND P2, PT, R20, R30, P3", "NOP");
    math.select(to, x, y, P2), gives("SEL R10, R20, R30, P2");
    math.select(to, RZ, 1U, !P2), gives("SEL R10, RZ, 0x1, !P2");
  }

  void conversions() {
    for (const auto& [integer, name] : {std::pair{kU32, ".U32"}, {kS32, ""}, {kU64, ".U64"}, {kS64, ".S64"}}) {
      math.convert(kF32, to, integer, x);
      is_wide(integer) ? gives_wide(fmt::format("I2F{} R10, R20", name)) : gives(fmt::format("I2F{} R10, R20", name));
      math.convert(integer, to, kF32, x);
      is_wide(integer) ? gives_wide(fmt::format("F2I{}.TRUNC R10, R20", name))
                       : gives(fmt::format("F2I{}.TRUNC.NTZ R10, R20", name));
      math.convert(kF64, to, integer, x), gives_wide(fmt::format("I2F.F64{} R10, R20", name));
      math.convert(integer, to, kF64, x), gives_wide(fmt::format("F2I{}.F64.TRUNC R10, R20", name));
    }
    math.convert(kF32, to, kF64, x), gives_wide("F2F.F32.F64 R10, R20");
    math.convert(kF64, to, kF32, x), gives_wide("F2F.F64.F32 R10, R20");
    math.widen_half(to, x), gives(sm == 75 ? "HADD2.F32 R10, R20.H0_H0, -RZ.H0_H0" : "HADD2.F32 R10, -RZ, R20.H0_H0");
    math.load_unchanging(to, {x, 16}, Width::k64),
        gives(fmt::format("LDG.E.64{} R10, [R20+0x10]", sm == 75 ? ".SYS" : ""));
    math.load_constant(to, 3, x, Width::k64), gives("LDC.64 R10, c[0x3][R20]");
    math.load_constant(to, 0, x, Width::kU8), gives("LDC.U8 R10, c[0x0][R20]");
  }
};

TEST_CASE("nvdisasm reads each arithmetic form as what it is meant to be") {
  check_on_each_architecture<ArithmeticForms>();
}

}  // namespace
}  // namespace warpstop::sass
