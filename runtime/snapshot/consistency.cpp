#include "runtime/snapshot/consistency.h"

#include <algorithm>

#include "support/error.h"

namespace warpstop::snapshot {
namespace {

constexpr uint32_t kInstructionBytes = 16, kMostRegisters = 256, kMostUniformRegisters = 80;
constexpr uint64_t kAddressLimit = uint64_t{1} << 57;

void demand(bool holds, const char* otherwise) {
  if (!holds) throw Error("{}", otherwise);
}

bool fits(Dim3 extent, Dim3 most) { return most.contains({extent.x - 1, extent.y - 1, extent.z - 1}); }

bool is_instruction(const cubin::Cubin& cubin, cubin::CodeAddress address) {
  if (address.section >= cubin.sections().size()) return false;
  const cubin::Section& section = cubin.sections()[address.section];
  return section.is_code() && address.offset % kInstructionBytes == 0 &&
         uint64_t{address.offset} + kInstructionBytes <= section.data.size();
}

bool is_live(state::ThreadStatus status) {
  using enum state::ThreadStatus;
  switch (status) {
    case kReady:
    case kAtTrap:
    case kAtBlockBarrier:
    case kAtWarpSync:
    case kAtConvergence: return true;
    case kExited: break;
  }
  return false;
}

void check_warp(const state::Stop& stop, const state::Warp& warp, std::span<const state::Thread> lanes) {
  LaneMask live = 0;
  for (size_t lane = 0; lane < lanes.size(); ++lane) {
    const state::Thread& thread = lanes[lane];
    if (thread.status == state::ThreadStatus::kExited) continue;
    demand(is_live(thread.status), "a thread's status is unknown");
    demand(is_instruction(*stop.cubin, thread.pc), "a thread is not at an instruction");
    live |= 1U << lane;
  }
  demand(warp.live == live && (warp.running & ~live) == 0, "a warp's lanes are not those of its threads");
  demand(warp.uniform_registers.size() <= kMostUniformRegisters, "a warp has too many uniform registers");
}

}  // namespace

void check_launch(const state::Stop& stop) {
  const LaunchShape& shape = stop.shape;
  demand(fits(shape.grid, {INT32_MAX, 65535, 65535}) && fits(shape.block, {1024, 1024, 64}) &&
             shape.block.volume() <= 1024 && fits(shape.cluster, {32, 32, 32}),
         "no GPU can launch its shape");
  demand(
      shape.grid.x % shape.cluster.x == 0 && shape.grid.y % shape.cluster.y == 0 && shape.grid.z % shape.cluster.z == 0,
      "its grid is not made of whole clusters");
  demand(stop.started.size() == shape.grid.volume(), "it does not tell of every block whether it has started");
  demand(stop.parameters.size() >= stop.cubin->kernel(stop.kernel).parameter_size, "parameters are missing");
  for (const auto& [start, section] : stop.code_layout) {
    demand(is_instruction(*stop.cubin, section), "its code layout names something that is not code");
  }
}

void check_block(const state::Stop& stop, const state::Block& block) {
  const size_t threads = stop.shape.threads_per_block();
  demand(block.threads.size() == threads && block.warps.size() == stop.shape.warps_per_block(),
         "a block has the wrong number of threads");
  demand(block.registers.size() % threads == 0 && block.register_count() >= 2 &&
             block.register_count() <= kMostRegisters && block.stacks.size() % threads == 0,
         "a block has the wrong number of registers or stack words");
  for (size_t warp = 0; warp < block.warps.size(); ++warp) {
    const std::span<const state::Thread> rest = std::span(block.threads).subspan(warp * kWarpSize);
    check_warp(stop, block.warps[warp], rest.first(std::min<size_t>(rest.size(), kWarpSize)));
  }
}

void check_manifest(const Manifest& manifest, const state::Stop& stop) {
  for (const auto& [index, block] : stop.blocks) {
    demand(index < stop.started.size() && stop.started[index], "a saved block has not started");
  }
  demand(stop.find_thread(manifest.focus) != nullptr, "the thread in focus is not saved");
  for (const Hit& hit : manifest.hits) {
    demand(stop.find_thread(hit.thread) != nullptr, "a thread that hit a breakpoint is not saved");
    demand(hit.kind.empty() || is_instruction(*stop.cubin, {hit.section, hit.offset}), "a catch is at no instruction");
  }
  uint64_t end = 0;
  for (const Region& region : manifest.regions) {
    demand(region.start < kAddressLimit && region.size > 0 && region.size < kAddressLimit && region.start >= end,
           "its regions of memory overlap, or lie where no device has any");
    demand(region.kind <= Region::Kind::kDebugger, "a region of memory is of an unknown kind");
    end = region.end();
  }
}

}  // namespace warpstop::snapshot
