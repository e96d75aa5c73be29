#pragma once

#include <map>
#include <memory>

#include "runtime/simulator/architecture.h"
#include "runtime/simulator/global_memory.h"
#include "runtime/simulator/simulator.h"

namespace warpstop::simulator {

class Code;

// The address space beyond global memory. Shared and local memory appear in windows, for generic pointers.
constexpr Address kSharedWindow = 0x7fe1'0000'0000, kLocalWindow = 0x7fe2'0000'0000, kWindowSize = 1 << 24;
constexpr Address kBuiltinCode = 0x7f00'0000'0000, kFirstCode = 0x7f01'0000'0000;
constexpr uint32_t kStackTop = 0xfffdc0, kStackLimit = 1024;
constexpr uint64_t kMemoryDescriptor = 0x1000'0000'0badc0de;

/// The state of a device that outlasts a launch.
struct Machine {
  explicit Machine(Options chosen)
      : options(std::move(chosen)),
        architecture(Architecture::of(options.sm)),
        chance(options.seed),
        memory(options.memory_size, chance) {}

  /// The section that has an instruction at `pc`; null if none has.
  std::shared_ptr<Code> code_at(Address pc) const;

  const Options options;
  const Architecture& architecture;
  Chance chance;
  GlobalMemory memory;
  /// The code sections of all loaded modules, by start. Addresses are not reused, so a stale one faults.
  std::map<Address, std::shared_ptr<Code>> code;
  Address next_code = kFirstCode;
  uint64_t launches = 0;
  uint64_t executed = 0;  ///< warp instructions; also the clock
};

}  // namespace warpstop::simulator
