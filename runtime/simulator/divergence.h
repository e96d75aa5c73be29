#pragma once

#include <initializer_list>

#include "runtime/simulator/chance.h"

namespace warpstop::simulator {

/// Which lanes of a warp run, and which wait for what: the whole model of divergence, after measurements of an H100.
///
/// A warp runs one group of lanes, and turns to another only when that group blocks, exits or yields. Every other live
/// lane is ready, yielded, blocked at a convergence barrier or waiting for a meeting, at an address of its own. A
/// blocked lane stays at its BSYNC, and executes it again if it is woken before the barrier has completed.
class Divergence {
 public:
  static constexpr unsigned kBarriers = 16;
  /// The kinds of WARPSYNC, in the order of their encoding.
  enum class Meeting : uint8_t {
    kPlain,       ///< lanes meet at one address, and all whose masks are complete go on together
    kExclusive,   ///< lanes with different masks go on apart
    kCollective,  ///< as kExclusive, from any address: all run one group's region, then each goes to its own end
  };

  Divergence(LaneMask lanes, Address entry, Chance& chance);

  /// None if the warp has ended, or if all its lanes wait for meetings that cannot happen.
  LaneMask active() const { return active_; }
  LaneMask live() const { return live_; }
  /// The running group's next instruction. While one executes, this is already the one after it.
  Address pc() const { return pc_; }
  void advance() { pc_ += kInstructionSize; }

  // `lanes` are always some of the active ones, and at least one. The others go on to the next instruction.
  void jump(LaneMask lanes, Address target);
  void jump(LaneMask lanes, const PerLane<Address>& targets);
  void exit(LaneMask lanes);
  void yield();

  /// Exited lanes stay in a barrier's mask.
  LaneMask& barrier(unsigned index) { return barriers_[index]; }
  void wait_at_barrier(LaneMask lanes, unsigned index);
  void leave_barrier(LaneMask lanes, unsigned index);

  void meet(LaneMask lanes, const Words& masks, Meeting meeting, Address region_end);
  void end_collective();
  /// For a lane that waits for a meeting: the instruction after its WARPSYNC, and the lanes that have not come.
  Address resume_address(unsigned lane) const { return resume_[lane]; }
  LaneMask missing_partners(unsigned lane) const { return meeting_mask_[lane] & live_ & ~partners(lane); }

 private:
  void suspend(LaneMask lanes, Address at);
  void stamp(LaneMask lanes);
  LaneMask latest(LaneMask lanes) const;
  /// Runs the group of a lane of the first of `choices` that has any. Of ready lanes it takes those that were suspended
  /// last: sibling paths use the same barriers and uniform registers, so one must finish before the other starts.
  void switch_to(std::initializer_list<LaneMask> choices);
  void switch_away(LaneMask preferred);
  void make_ready(LaneMask lanes);
  LaneMask blocked() const;
  LaneMask at_address_of(unsigned lane, LaneMask among) const;
  LaneMask partners(unsigned lane) const;
  LaneMask whose_meeting_is_complete(LaneMask among) const;
  void leave_meeting(unsigned lane, LaneMask hosts);

  Chance* chance_;
  Address pc_;
  LaneMask active_, live_;
  LaneMask ready_ = 0, yielded_ = 0, meeting_ = 0, exclusive_ = 0, collective_ = 0;
  LaneMask guests_ = 0;  // active lanes that are in another group's collective region
  std::array<LaneMask, kBarriers> barriers_{}, blocked_on_{};
  PerLane<Address> resume_{}, region_end_{};
  Words meeting_mask_{};
  PerLane<uint64_t> suspended_at_{};
  uint64_t clock_ = 0;
};

}  // namespace warpstop::simulator
