#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>

#include "runtime/device/device.h"

namespace warpstop::simulator {

struct Options {
  /// Picks the order of blocks, warps and divergent paths, and the garbage that memory starts as. A seed replays.
  /// With 0, blocks start in the order of their indexes.
  uint64_t seed = 0;
  /// Report, as a Fault, a register that is read or overwritten before its scoreboard was waited for.
  bool strict = false;
  unsigned sm = 90;
  unsigned multiprocessors = 2;
  /// The most blocks that the whole device holds at once. Registers, threads and shared memory may allow fewer.
  /// Only they limit a cooperative launch.
  uint32_t resident_blocks = 8;
  /// Of global memory, in bytes.
  uint64_t memory_size = uint64_t{4} << 30;
  /// Takes what kernels print. If empty, that goes to standard output, as it does from a GPU.
  std::function<void(std::string_view)> print;
};

/// A GPU that interprets machine code. It has no thread of its own: kernels advance only inside finished().
/// Throws an Error for an architecture that it does not know.
std::shared_ptr<device::Device> open(const Options& options = {});

/// How many warp instructions a device that open() returned has executed.
uint64_t executed_instructions(device::Device& simulated);

}  // namespace warpstop::simulator
