#include "runtime/simulator/divergence.h"

#include <algorithm>
#include <utility>

namespace warpstop::simulator {

Divergence::Divergence(LaneMask lanes, Address entry, Chance& chance)
    : chance_(&chance), pc_(entry), active_(lanes), live_(lanes) {}

void Divergence::jump(LaneMask lanes, Address target) {
  if (target == pc_) return;
  if (lanes == active_) {
    pc_ = target;
    return;
  }
  LaneMask later = lanes;
  if (chance_->below(2) == 0) {
    later = active_ & ~lanes;
    std::swap(pc_, target);
  }
  suspend(later, target);
  ready_ |= later;
}

void Divergence::jump(LaneMask lanes, const PerLane<Address>& targets) {
  const LaneMask group = active_;
  for (const unsigned lane : EachLane{group}) resume_[lane] = has_lane(lanes, lane) ? targets[lane] : pc_;
  unsigned leader = first_lane(group);
  active_ = at_address_of(leader, group);
  if (active_ != group) {
    leader = chance_->lane_of(group);
    active_ = at_address_of(leader, group);
  }
  pc_ = resume_[leader];
  ready_ |= group & ~active_;
  stamp(group & ~active_);
}

void Divergence::exit(LaneMask lanes) {
  live_ &= ~lanes;
  active_ &= ~lanes;
  if (active_ != 0) return;
  // Sibling paths use the same barriers, so compiled code is right only if the innermost region finishes first.
  LaneMask region = live_;
  for (const LaneMask mask : barriers_) {
    const LaneMask rest = mask & live_;
    if ((mask & lanes) != 0 && rest != 0 && std::popcount(rest) < std::popcount(region)) region = rest;
  }
  switch_to({whose_meeting_is_complete(meeting_), ready_ & region, blocked() & region});
  if (active_ == 0) switch_away(kAllLanes);
}

void Divergence::yield() {
  const LaneMask group = active_;
  if (group == live_) return;
  suspend(group, pc_);
  yielded_ |= group;
  switch_to({ready_, blocked() | whose_meeting_is_complete(meeting_), yielded_ & ~group, group});
}

// Only ready lanes hold a barrier up. Were yielded ones to, the holder of a lock could wait for its rivals.
void Divergence::wait_at_barrier(LaneMask lanes, unsigned index) {
  const LaneMask mask = barriers_[index];
  if ((mask & lanes) == 0) return;
  if ((mask & (ready_ | (active_ & ~lanes))) != 0) {
    suspend(lanes, pc_ - kInstructionSize);
    blocked_on_[index] |= lanes;
    if (active_ == 0) switch_to({mask & ready_});
    return;
  }
  barriers_[index] = 0;
  active_ |= blocked_on_[index] & mask;
  blocked_on_[index] &= ~mask;
  make_ready(mask & (yielded_ | blocked()));
}

void Divergence::leave_barrier(LaneMask lanes, unsigned index) {
  barriers_[index] &= ~lanes;
  const LaneMask left = barriers_[index] & live_;
  if (left == 0 || (left & ~blocked_on_[index]) != 0) return;
  ready_ |= active_;
  suspend(active_, pc_);
  switch_to({left});
}

void Divergence::meet(LaneMask lanes, const Words& masks, Meeting meeting, Address region_end) {
  suspend(lanes, pc_);
  for (const unsigned lane : EachLane{lanes}) {
    meeting_mask_[lane] = masks[lane];
    if (meeting == Meeting::kCollective) region_end_[lane] = region_end;
  }
  meeting_ |= lanes;
  if (meeting != Meeting::kPlain) exclusive_ |= lanes;
  if (meeting == Meeting::kCollective) collective_ |= lanes;
  if (active_ != 0) return;
  const LaneMask complete = whose_meeting_is_complete(lanes) & lanes;
  complete != 0 ? leave_meeting(first_lane(complete), lanes) : switch_away(masks[first_lane(lanes)]);
}

// The guests count as yielded. Regions at different addresses share a barrier, and must not be joined by it.
void Divergence::end_collective() {
  const LaneMask guests = std::exchange(guests_, 0) & active_;
  for (const unsigned lane : EachLane{guests}) resume_[lane] = region_end_[lane];
  active_ &= ~guests;
  yielded_ |= guests;
  if (active_ == 0) switch_away(kAllLanes);
}

void Divergence::suspend(LaneMask lanes, Address at) {
  for (const unsigned lane : EachLane{lanes}) resume_[lane] = at;
  active_ &= ~lanes;
  stamp(lanes);
}

void Divergence::stamp(LaneMask lanes) {
  ++clock_;
  for (const unsigned lane : EachLane{lanes}) suspended_at_[lane] = clock_;
}

LaneMask Divergence::latest(LaneMask lanes) const {
  uint64_t last = 0;
  for (const unsigned lane : EachLane{lanes}) last = std::max(last, suspended_at_[lane]);
  return lanes & lanes_where([&](unsigned lane) { return suspended_at_[lane] == last; });
}

void Divergence::switch_away(LaneMask preferred) {
  const LaneMask wakeable = blocked() | yielded_ | whose_meeting_is_complete(meeting_);
  switch_to({ready_ & preferred, wakeable & preferred, ready_, wakeable});
}

void Divergence::switch_to(std::initializer_list<LaneMask> choices) {
  const auto* choice = std::ranges::find_if(choices, [](LaneMask lanes) { return lanes != 0; });
  if (choice == choices.end()) return;
  const unsigned lane = chance_->lane_of((*choice & ~ready_) == 0 ? latest(*choice) : *choice);
  if (has_lane(meeting_, lane)) return leave_meeting(lane, at_address_of(lane, meeting_));
  // Lanes outside the choice stay behind even at the same address: they can be in another frame of a recursion.
  const LaneMask alike = has_lane(ready_, lane) ? ready_ : has_lane(yielded_, lane) ? yielded_ : blocked();
  active_ = at_address_of(lane, alike & *choice);
  pc_ = resume_[lane];
  make_ready(active_);
  ready_ &= ~active_;
}

void Divergence::make_ready(LaneMask lanes) {
  ready_ |= lanes;
  yielded_ &= ~lanes;
  for (LaneMask& waiters : blocked_on_) waiters &= ~lanes;
}

LaneMask Divergence::blocked() const { return live_ & ~(active_ | ready_ | yielded_ | meeting_); }

LaneMask Divergence::at_address_of(unsigned lane, LaneMask among) const {
  LaneMask same = 0;
  for (const unsigned other : EachLane{among}) same |= resume_[other] == resume_[lane] ? lane_bit(other) : 0;
  return same;
}

LaneMask Divergence::partners(unsigned lane) const {
  const LaneMask nearby = has_lane(collective_, lane) ? collective_ : at_address_of(lane, meeting_);
  return nearby &
         lanes_where([&](unsigned other) { return ((meeting_mask_[other] ^ meeting_mask_[lane]) & live_) == 0; });
}

LaneMask Divergence::whose_meeting_is_complete(LaneMask among) const {
  LaneMask complete = 0;
  while (among != 0) {
    const unsigned lane = first_lane(among);
    const LaneMask present = partners(lane);
    if ((meeting_mask_[lane] & live_ & ~present) == 0) complete |= present;
    among &= ~present;
  }
  return complete;
}

void Divergence::leave_meeting(unsigned lane, LaneMask hosts) {
  active_ = has_lane(exclusive_, lane) ? partners(lane) : whose_meeting_is_complete(at_address_of(lane, meeting_));
  pc_ = resume_[lane];
  if (has_lane(collective_, lane)) guests_ = active_ & ~hosts;
  meeting_ &= ~active_;
  exclusive_ &= ~active_;
  collective_ &= ~active_;
}

}  // namespace warpstop::simulator
