#include "runtime/simulator/architecture.h"

#include "runtime/simulator/instructions/families.h"

namespace warpstop::simulator {
namespace {

// Named so that the error says what a kernel needs.
constexpr Opcode kNotSimulated[] = {
    {0x23c, "HMMA"},      {0x237, "IMMA"},       {0x23f, "DMMA"},   {0x83b, "LDSM"},        {0x844, "STSM"},
    {0x9f0, "HGMMA"},     {0xdf0, "HGMMA"},      {0x5b2, "SYNCS"},  {0x9a7, "SYNCS"},       {0x5a7, "SYNCS"},
    {0x5b4, "UTMALDG"},   {0x3b5, "UTMASTG"},    {0x3ba, "UBLKCP"}, {0x9c7, "UCGABAR_ARV"}, {0xdc7, "UCGABAR_WAIT"},
    {0x9c5, "WARPGROUP"}, {0x9c8, "USETMAXREG"}, {0x352, "RPCMOV"}, {0x353, "RPCMOV"},
};

void add_opcodes(Architecture& architecture, std::span<const Opcode> family) {
  constexpr unsigned kFormStep = 0x200;
  for (const Opcode& opcode : family) {
    if (architecture.sm < opcode.first_sm || architecture.sm > opcode.last_sm) continue;
    if (opcode.code >= kFormStep) {
      architecture.opcodes[opcode.code] = &opcode;
      continue;
    }
    for (unsigned code = opcode.code + kFormStep; code < architecture.opcodes.size(); code += kFormStep) {
      if (architecture.opcodes[code] == nullptr) architecture.opcodes[code] = &opcode;
    }
  }
}

Architecture with_opcodes(Architecture architecture) {
  for (const std::span<const Opcode> family :
       {integer_opcodes(), bit_opcodes(), move_opcodes(), float_opcodes(), half_opcodes(), conversion_opcodes(),
        memory_opcodes(), atomic_opcodes(), collective_opcodes(), flow_opcodes(),
        std::span<const Opcode>(kNotSimulated)}) {
    add_opcodes(architecture, family);
  }
  return architecture;
}

}  // namespace

const Architecture& Architecture::of(unsigned sm) {
  static const Architecture known[] = {
      with_opcodes({.sm = 90,
                    .uniform_register_bits = 6,
                    .reserved_shared = 1024,
                    .shared_per_multiprocessor = 228 * 1024,
                    .warps_per_multiprocessor = 64,
                    .blocks_per_multiprocessor = 32,
                    .constants = {.block_size = 0x0,
                                  .grid_size = 0xc,
                                  .shared_window = 0x18,
                                  .local_window = 0x20,
                                  .stack_top = 0x28,
                                  .dynamic_shared = 0x2c,
                                  .grid_id = 0x30,
                                  .user_constants_address = 0xd0,
                                  .multiprocessors = 0x10c,
                                  .reserved_shared = 0x114,
                                  .parameters_address = 0x198,
                                  .descriptor = 0x208,
                                  .grid_workspace = 0x44}}),
  };
  for (const Architecture& architecture : known) {
    if (architecture.sm == sm) return architecture;
  }
  throw Error("the simulator cannot run sm_{} code: compile with -arch=sm_90", sm);
}

}  // namespace warpstop::simulator
