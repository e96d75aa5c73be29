#include "runtime/control/mover.h"

#include <algorithm>

#include "instrumentation/sass/decode.h"

namespace warpstop::control {
namespace {

bool is_exit(const cubin::Cubin& cubin, cubin::CodeAddress address) {
  ByteReader code(cubin.sections()[address.section].data, "code");
  return sass::kind_of(code.seek(address.offset).read<sass::Instruction>()) == sass::Kind::kExit;
}

}  // namespace

Mover::Mover(Target& target, RunLeg run_leg) : target_(target), run_leg_(std::move(run_leg)) {}

const Addresses& Mover::instructions() {
  if (!instructions_) std::ranges::sort(instructions_.emplace(target_.execution().trap_addresses()));
  return *instructions_;
}

const Addresses& Mover::exits() {
  if (!exits_) {
    std::ranges::copy_if(instructions(), std::back_inserter(exits_.emplace()),
                         [&](cubin::CodeAddress address) { return is_exit(*target_.module().cubin(), address); });
  }
  return *exits_;
}

const Addresses& Mover::line_starts() {
  if (!line_starts_) {
    // A line that starts inside a span is met where the span ends.
    line_starts_.emplace();
    for (const cubin::CodeAddress start : target_.symbols().line_starts(target_.execution().sections())) {
      const auto next = std::ranges::lower_bound(instructions(), start);
      if (next != instructions().end() && next->section == start.section) line_starts_->push_back(*next);
    }
    std::ranges::sort(*line_starts_);
    line_starts_->erase(std::unique(line_starts_->begin(), line_starts_->end()), line_starts_->end());
  }
  return *line_starts_;
}

bool Mover::move_to(const Addresses& wanted) {
  Addresses traps;
  std::ranges::set_union(wanted, exits(), std::back_inserter(traps));
  for (;;) {
    // Once the thread has gone no trap would stop its warp, so an EXIT is passed with traps for every lane.
    const bool may_exit = std::ranges::binary_search(exits(), target_.focus_thread()->pc);
    const LaneMask lanes = may_exit ? kAllLanes : 1U << target_.focus().lane();
    if (!run(may_exit ? instructions() : traps, lanes, focus_warp())) return false;
    if (focus_arrived_in(wanted)) return true;
    if (!pause_.arrived.empty() || (warps_at_barrier() & focus_warp()) == 0) continue;
    if (!cross_barrier(traps)) return false;
    if (focus_arrived_in(wanted)) return true;
  }
}

/// While other warps are held, a warp stops at a barrier. Those are brought up to it, and all go one instruction on.
bool Mover::cross_barrier(const Addresses& traps) {
  while (const uint32_t behind = live_warps() & ~warps_at_barrier()) {
    if (!run(traps, 0, behind)) return false;
  }
  return run(instructions(), kAllLanes, live_warps());
}

bool Mover::run(const Addresses& traps, LaneMask lanes, uint32_t warps) {
  pause_ = run_leg_({traps, {.lanes = lanes}, preempt::Selection{target_.focus().block, warps}});
  return !pause_.launch_over && !pause_.interrupted && pause_.hits.empty() && target_.focus_thread() != nullptr;
}

bool Mover::focus_arrived_in(const Addresses& wanted) {
  return std::ranges::binary_search(pause_.arrived, target_.focus()) &&
         std::ranges::binary_search(wanted, target_.focus_thread()->pc);
}

uint32_t Mover::live_warps() {
  const std::vector<state::Warp>& warps = target_.stop().blocks.at(target_.focus().block).warps;
  uint32_t mask = 0;
  for (uint32_t warp = 0; warp < warps.size(); ++warp) mask |= warps[warp].live != 0 ? 1U << warp : 0;
  return mask;
}

uint32_t Mover::warps_at_barrier() {
  const std::vector<state::Thread>& threads = target_.stop().blocks.at(target_.focus().block).threads;
  uint32_t mask = 0;
  for (uint32_t thread = 0; thread < threads.size(); ++thread) {
    if (threads[thread].status == state::ThreadStatus::kAtBlockBarrier) mask |= 1U << (thread / kWarpSize);
  }
  return mask;
}

}  // namespace warpstop::control
