#include "instrumentation/sass/effects.h"

#include "tests/unit/sass/listing.h"

namespace warpstop::sass {

TEST_CASE("a store of matrices accesses memory") {
  const Instruction store{0x0000000400007844, 0x000fe20000000200};
  CHECK(listing_of({store}).at(0).starts_with("STSM"));
  CHECK(accesses_memory(store));
}

// A variable must not be shown from a register that one of these has overwritten.
TEST_CASE("every register of a wide result counts as written") {
  struct Example {
    Instruction instruction;
    std::string text;
    std::vector<unsigned> written;
  };
  const Example examples[] = {
      {{0x000000000404783b, 0x00321e0000000200}, "LDSM.16.M88.4 R4, [R4]", {4, 5, 6, 7}},
      {{0x0000000c1204723c, 0x003fc00000001004}, "HMMA.1688.F32 R4, R18,", {4, 5, 6, 7}},
      {{0x2000040b20228f60, 0x00321e00099e0f28}, "TEX.LL R40, R34,", {34, 35, 40, 41}},
      {{0x000004ff0c208f66, 0x00321e00089e0722}, "TLD.LZ R34, R32,", {32, 33, 34}},
      {{0x0000000000047805, 0x003fde0000015000}, "CS2R R4, SR_CLOCKLO", {4, 5}},
      {{0x000000080408798a, 0x00321e000810e5c4}, "ATOM.E.ADD.64.STRONG.GPU P0, R8,", {8, 9}},
  };
  for (const Example& example : examples) {
    INFO(example.text);
    CHECK(listing_of({example.instruction}).at(0).find(example.text) != std::string::npos);
    const unsigned first = destination_of(example.instruction).value().number;
    std::vector<unsigned> written;
    for (uint8_t reg = 0; reg < RZ.number; ++reg) {
      if (reg - first < destination_count(90, example.instruction) ||
          is_in_second_destination(example.instruction, {reg}))
        written.push_back(reg);
    }
    CHECK(written == example.written);
  }
}

}  // namespace warpstop::sass
