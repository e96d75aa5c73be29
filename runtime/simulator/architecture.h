#pragma once

#include <span>

#include "runtime/simulator/instruction.h"

namespace warpstop::simulator {

class Decoder;

/// One row of a decoding table.
struct Opcode {
  enum class Datapath : uint8_t { kVector, kUniform };

  /// All 12 bits; or, below 0x200, the low nine of an instruction whose top three choose its operands' form.
  uint16_t code = 0;
  const char* name = "";
  Action (*decode)(Decoder&) = nullptr;  ///< null for an instruction that is known by name only
  Queue queue = Queue::kFixedLatency;
  Datapath datapath = Datapath::kVector;
  unsigned first_sm = 0, last_sm = ~0U;
};

/// Where the driver puts things in constant bank 0.
struct LaunchConstants {
  uint32_t block_size, grid_size, shared_window, local_window, stack_top, dynamic_shared, grid_id;
  uint32_t user_constants_address, multiprocessors, reserved_shared, parameters_address, descriptor;
  uint32_t grid_workspace;  ///< %envreg1 and %envreg2: the high word first
};

/// All that differs between architectures, but for the rows of the decoding tables that name their own range.
struct Architecture {
  unsigned sm;
  unsigned uniform_register_bits;  ///< the highest number is URZ
  uint32_t reserved_shared;
  uint32_t shared_per_multiprocessor, warps_per_multiprocessor, blocks_per_multiprocessor;
  LaunchConstants constants;
  std::array<const Opcode*, 4096> opcodes{};

  /// Throws an Error if the simulator does not know it.
  static const Architecture& of(unsigned sm);
};

}  // namespace warpstop::simulator
