#pragma once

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

  constexpr Opcode on(unsigned first, unsigned last = ~0U) const {
    return {code, name, decode, queue, datapath, first, last};
  }
};

/// Where the driver puts things in constant bank 0. It puts nothing at kAbsent.
struct LaunchConstants {
  static constexpr uint32_t kAbsent = ~0U;

  struct Clusters {
    uint32_t wanted = kAbsent, size = kAbsent, reciprocal_size = kAbsent, count = kAbsent, blocks = kAbsent;
    uint32_t shared_size = kAbsent;
  };

  uint32_t block_size, grid_size, stack_top, dynamic_shared, grid_id, multiprocessors;
  uint32_t shared_window = kAbsent, local_window, descriptor = kAbsent;
  uint32_t reserved_size = kAbsent;
  uint32_t reserved_bounds = kAbsent;  ///< the end of what is used of reserved shared memory, then its start
  uint32_t own_address = kAbsent, parameters_address = kAbsent, user_constants_address;
  uint32_t grid_workspace;  ///< %envreg1 and %envreg2: the high word first
  Clusters clusters;
};

/// All that differs between architectures, but for the rows of the decoding tables that name their own range.
struct Architecture {
  unsigned sm;
  uint32_t shared_per_multiprocessor, warps_per_multiprocessor, blocks_per_multiprocessor;
  LaunchConstants constants;
  std::array<const Opcode*, 4096> opcodes{};

  unsigned uniform_registers() const { return sm >= 100 ? 80 : 63; }
  /// The highest number is URZ.
  unsigned uniform_register_bits() const { return sm >= 100 ? 8 : 6; }
  /// Elsewhere, arithmetic on doubles has a queue and needs scoreboards.
  bool has_fast_doubles() const { return sm == 90 || sm == 100; }
  /// Shared memory that a block gets for the driver's use, before or after its own.
  uint32_t reserved_shared() const { return sm >= 80 ? 1024 : 0; }
  bool reserves_first() const { return sm >= 90; }

  /// Throws an Error if the simulator does not know it.
  static const Architecture& of(unsigned sm);
};

}  // namespace warpstop::simulator
