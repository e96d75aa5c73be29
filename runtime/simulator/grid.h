#pragma once

#include "runtime/simulator/block.h"
#include "runtime/simulator/program.h"

namespace warpstop::simulator {

/// How many blocks the machine holds at once; 0 if the hardware would refuse the launch.
uint32_t resident_blocks(const Machine& machine, const cubin::Kernel& kernel, const LaunchShape& shape);

/// A running launch: it starts blocks as room allows, and gives their warps turns of random length in random order.
class Grid {
 public:
  static constexpr uint32_t kConstantBankSize = 64 << 10;

  /// `launch_bank` is the memory to use as constant bank 0. Throws an Error if the kernel cannot be launched so.
  Grid(Machine& machine, std::shared_ptr<Program> program, const cubin::Kernel& kernel, const LaunchShape& shape,
       ByteView parameters, Address launch_bank);
  ~Grid();
  Grid(const Grid&) = delete;
  Grid& operator=(const Grid&) = delete;

  /// Runs about that many warp instructions; true once every block has ended. Throws device::Fault.
  bool run(uint64_t instructions);

 private:
  void bind_constants(const cubin::Kernel& kernel, ByteView parameters, Address launch_bank);
  Address make_workspace();
  void choose_block_order();
  std::unique_ptr<Block> start_block(unsigned multiprocessor);
  void take_turn(Warp& warp);
  void retire_if_idle(size_t slot);
  [[noreturn]] void fail(std::string_view what, const Warp& warp, unsigned lane, Address pc) const;

  std::shared_ptr<Program> program_;
  Environment environment_;
  Address workspace_ = 0;  // where the blocks of a cooperative launch meet
  std::vector<std::unique_ptr<Block>> resident_;
  uint64_t unstarted_, next_block_ = 0, block_stride_ = 1;
};

}  // namespace warpstop::simulator
