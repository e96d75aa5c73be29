// The rule that all sites serve: once a group of a warp has stopped, no other lane of that warp executes an instruction
// of the program. So there is a check wherever a lane can wake up, and the first group's view of the warp stays true.

#include "instrumentation/rewrite/codegen/trampolines.h"

#include <algorithm>
#include <utility>

#include "instrumentation/rewrite/conditions/compiler.h"
#include "instrumentation/rewrite/conditions/pre_checks.h"
#include "instrumentation/rewrite/link/exits.h"
#include "instrumentation/sass/cooperation.h"
#include "instrumentation/sass/decode.h"
#include "support/error.h"

namespace warpstop::rewrite {

using namespace sass;

namespace {

/// A poll reads the launch's flag once in this many trips of a loop, which take some tens of microseconds.
uint32_t trips_per_poll(std::span<const Instruction> loop) {
  return std::clamp(4096 / rough_duration(loop), 16U, 256U);
}

}  // namespace

Trampolines::Trampolines(Workspace& workspace, const Routines& routines, std::span<const Trap> traps,
                         const std::set<ResumePoint>& resume_points, const Variant& variant)
    : w_(workspace),
      a_(workspace.code),
      linked_(workspace.spec.linked),
      analysis_(workspace.spec.analysis),
      routines_(routines),
      variant_(variant),
      exits_after_writes_(exits_after_shared_writes(linked_)),
      stops_(resume_points) {
  for (uint32_t offset = 0; offset < linked_.size(); offset += kInstructionSize) {
    // The site of an exit never stops inside a span, so one may lie between a reduction and the fetch of its result.
    const bool allowed = analysis_.can_hold_site(offset) || kind_of(linked_.at(offset)) == Kind::kExit;
    if (offset == 0 || (allowed && needs_site(offset))) site_at(offset);
  }
  for (const Trap& trap : traps) {
    const std::optional<uint32_t> offset = linked_.offset_of(trap.address);
    ensure(offset && analysis_.can_hold_site(*offset), "a trap is at an address that can hold none");
    std::vector<const Trap*>& here = site_at(*offset).traps;
    if (here.size() == Trap::kMostAtOneAddress) {
      throw Error("at most {} breakpoints can share an instruction", Trap::kMostAtOneAddress);
    }
    here.push_back(&trap);
  }
  if (analysis_.has_proxies) find_wgmma_chains();
  displace_loops();
}

/// Spans stay where they are, unless they begin with a site.
void Trampolines::displace_loops() {
  uint32_t head = linked_.size();
  for (uint32_t next = linked_.size(); next > 0; next -= kInstructionSize) {
    const uint32_t offset = next - kInstructionSize;
    const Instruction instruction = linked_.at(offset);
    if (!analysis_.can_hold_site(offset)) continue;
    if (kind_of(instruction) == Kind::kBranch && !is_call(instruction)) {
      head = std::min<uint32_t>(head, target_of(a_.architecture(), instruction, offset));
    }
    if (head <= offset && !sites_.contains(offset) && analysis_.can_hold_site(next))
      site_at(offset).only_displaced = true;
  }
}

bool Trampolines::needs_site(uint32_t offset) const {
  if (analysis_.indirect_targets.contains(offset)) return true;
  const Instruction instruction = linked_.at(offset);
  switch (kind_of(instruction)) {
    case Kind::kPlain: return works_with_others(offset);
    case Kind::kBranch: return may_diverge(instruction) || polls(offset);
    case Kind::kExit: return hooks_exit(offset) || (analysis_.has_break && may_diverge(instruction));
    default: return true;
  }
}

/// Whether a thread could go through this instruction without end: a loop's back edge, or a call under recursion.
bool Trampolines::polls(uint32_t offset) const {
  const Instruction instruction = linked_.at(offset);
  if (is_call(instruction) && analysis_.unbounded_stack) return true;
  if (kind_of(instruction) == Kind::kBranch) return target_of(a_.architecture(), instruction, offset) <= offset;
  return kind_of(instruction) == Kind::kIndirectBranch &&
         std::ranges::any_of(linked_.jump_tables.at(offset), [&](uint32_t target) { return target <= offset; });
}

Trampolines::Site& Trampolines::site_at(uint32_t offset) {
  const auto [site, added] = sites_.try_emplace(offset);
  if (added) site->second = {a_.label(), a_.label()};
  return site->second;
}

Label Trampolines::enter(uint32_t offset) {
  const auto site = sites_.find(offset);
  return site == sites_.end() ? a_.label_at(offset) : site->second.enter;
}

/// A uniform predicate that is set when the warp may have stopped. Testing it takes no register and no waiting.
std::optional<UniformPred> Trampolines::stop_hint() const {
  return variant_.no_spares ? std::nullopt : analysis_.spare_predicate;
}

/// Whether a moved instruction may keep its operands for those after it: no generated code must find them there.
bool Trampolines::keeps_operands(uint32_t offset) const {
  constexpr uint32_t kReach = 4 * kInstructionSize;
  for (uint32_t at = offset; at <= offset + kReach; at += kInstructionSize) {
    const auto site = sites_.find(at);
    if (site == sites_.end() || !site->second.only_displaced) return false;
  }
  return kind_of(linked_.at(offset)) == Kind::kPlain && !has_target(linked_.at(offset));
}

void Trampolines::emit() {
  for (const auto& [offset, site] : sites_) {
    a_.divert(offset, offset == 0 ? routines_.entry : site.enter);
    a_.bind(site.enter);
    trampoline_sites_[a_.here()] = offset;
    const auto following = sites_.upper_bound(offset);
    following_ = following == sites_.end() ? std::nullopt : std::optional(following->first);
    if (keeps_operands(offset)) {
      a_.bind(site.past_traps);
      displaced_[offset] = a_.here();
      a_.copy_with_next(linked_.at(offset));
      continue;
    }
    if (analysis_.indirect_targets.contains(offset) && !omits(Omission::kBranchChecks))
      check_warp(after_jump_to(offset));
    emit_traps(offset, site);
    a_.bind(site.past_traps);
    emit_body(offset);
  }
  trampoline_sites_[a_.here()] = std::nullopt;
  for (std::deque<std::function<void()>>* parts : {&taken_, &cold_}) {
    for (; !parts->empty(); parts->pop_front()) parts->front()();
  }
}

std::map<ResumePoint, uint32_t> Trampolines::emit_resume_stubs() {
  std::map<ResumePoint, uint32_t> resume_stubs;
  for (const ResumePoint point : stops_) {
    const auto site = sites_.find(point.offset);
    resume_stubs[point] = a_.here();
    if (point.mode == ResumeMode::kBlocked) wake_running_group(w_);
    w_.close();
    const bool past_traps = point.mode != ResumeMode::kBeforeTraps && site != sites_.end();
    a_.branch(past_traps ? site->second.past_traps : enter(point.offset));
  }
  return resume_stubs;
}

/// Ends an open workspace: the lanes stop if P0, on which they all agree, is set.
void Trampolines::stop_if_p0(StopPoint place) {
  stops_.insert(
      {place.offset, place.status == SavedStatus::kReady ? ResumeMode::kBeforeTraps : ResumeMode::kPastTraps});
  if (place.status != SavedStatus::kReady && place.status != SavedStatus::kAtTrap)
    stops_.insert({place.offset, ResumeMode::kBlocked});
  if (place.after_jump) w_.recall_group();
  a_.mov(w_.stop_point, place.offset | static_cast<uint32_t>(place.status));
  a_.when(P0).branch(place.after_jump ? routines_.save_with_group : routines_.save);
  w_.close();
}

void Trampolines::confirm_warp_running(StopPoint place) {
  w_.open();
  w_.test_warp_stopped();
  if (place.partners) {
    w_.read_kernel_register(w_.y, *place.partners);
    a_.bit_and(w_.x, w_.x, w_.y);
    a_.compare(P0, w_.x, Compare::kNotEqual, w_.y, P0);
  }
  stop_if_p0(place);
}

/// Stops the lanes at `place` if their warp has stopped. Else they go to `then`, or on to what is emitted next.
void Trampolines::check_warp(StopPoint place, std::optional<Label> then) {
  if (!stop_hint()) {
    confirm_warp_running(place);
    if (then) a_.branch(*then);
    return;
  }
  const Label slow = a_.label();
  if (then) {
    a_.branch_if(!*stop_hint(), *then);
    a_.branch(slow);
  } else {
    a_.branch_if(*stop_hint(), slow);
  }
  cold_.emplace_back([this, slow, place, back = then.value_or(a_.label_here())] {
    a_.bind(slow);
    confirm_warp_running(place);
    a_.branch(back);
  });
}

/// Goes to `offset`, or stops before it if the warp or the launch is stopping.
void Trampolines::poll(uint32_t offset, uint32_t trips) {
  const Label slow = a_.label();
  if (stop_hint() && analysis_.spare_uniform) {
    // A group that stops fills the counter, so the next step carries.
    a_.add_with_carry(*analysis_.spare_uniform, *stop_hint(), UINT32_MAX / trips + 1);
    a_.branch_if(!*stop_hint(), enter(offset));
  }
  a_.branch(slow);
  cold_.emplace_back([this, slow, offset] {
    a_.bind(slow);
    read_launch_stopping();
    stop_if_p0(before(offset));
    a_.branch(enter(offset));
  });
}

/// Opens the workspace, with P0 = whether the launch is stopping. That includes this warp's having stopped.
void Trampolines::read_launch_stopping() {
  w_.open();
  if (stop_hint()) a_.set(*stop_hint(), false);
  w_.load_control(w_.x, offsetof(Control, flags));
  a_.bit_and(w_.x, w_.x, Control::kStopping);
  a_.compare(P0, w_.x, Compare::kNotEqual, 0U);
  a_.any(P0, P0);
}

void Trampolines::go_on_at(uint32_t offset, bool check) {
  const bool real = offset < linked_.size() && analysis_.can_hold_site(offset);
  if (check && real) return check_warp(before(offset), enter(offset));
  a_.branch(enter(offset));
}

/// As go_on_at(), for the last thing in a site.
void Trampolines::end_site(uint32_t next, bool check) {
  if (following_ != next) return go_on_at(next, check);
  if (check && analysis_.can_hold_site(next)) check_warp(before(next));
  a_.settle();
}

/// Ends a site with the check that follows a wait.
void Trampolines::end_wait(StopPoint place) {
  const uint32_t next = place.offset + kInstructionSize;
  if (following_ != next) return check_warp(place, enter(next));
  check_warp(place);
  a_.settle();
}

void Trampolines::displace(uint32_t offset, std::optional<Label> target) {
  displace_as(offset, linked_.at(offset), target);
}

void Trampolines::displace_as(uint32_t offset, Instruction instruction, std::optional<Label> target) {
  if (!target && has_target(instruction)) target = a_.label_at(target_of(a_.architecture(), instruction, offset));
  a_.copy(instruction, target);
  displaced_[offset] = a_.here() - kInstructionSize;
}

/// Sends on the lanes that a guarded instruction leaves out, so that what follows can treat it as unguarded.
void Trampolines::skip_unless_guarded(uint32_t offset, uint32_t next) {
  const Pred guard = guard_of(linked_.at(offset));
  if (guard == PT) return;
  const Label taken = a_.label();
  a_.wait_for_kernel();
  a_.when(guard).branch(taken);
  go_on_at(next, true);
  a_.bind(taken);
  check_warp({offset, SavedStatus::kAtTrap});
}

void Trampolines::emit_traps(uint32_t offset, const Site& site) {
  if (site.traps.empty()) return;
  std::vector<std::vector<PreCheck>> pre_checks;
  for (const Trap* trap : site.traps) {
    if (pre_checks.emplace_back(pre_checks_of(*trap, w_.spec, w_.plan)).empty()) return test_traps(offset, site);
  }
  const Label passed = a_.label();
  for (const std::vector<PreCheck>& of_trap : pre_checks) emit_pre_checks(w_, of_trap, passed);
  cold_.emplace_back([this, passed, offset, &site] {
    a_.bind(passed);
    test_traps(offset, site);
    a_.branch(site.past_traps);
  });
}

void Trampolines::test_traps(uint32_t offset, const Site& site) {
  w_.open();
  uint32_t hit = 1U << kFirstHitBit;
  for (const Trap* trap : site.traps) {
    if (trap->condition) emit_condition(w_, *trap->condition);
    Pred matches = trap->condition ? P0 : PT;
    Pred undecided = P1;
    if (trap->filtered) {
      a_.read(w_.x, analysis_.spare_barrier);
      a_.read(w_.y, Special::kOwnLaneMask);
      a_.bit_and(w_.x, w_.x, w_.y);
      a_.compare(P0, w_.x, Compare::kNotEqual, 0U, std::exchange(matches, P0));
      if (trap->condition) a_.compare(undecided, w_.x, Compare::kNotEqual, 0U, undecided);
    }
    a_.when(matches).bit_or(w_.predicates, w_.predicates, hit);
    if (trap->condition) a_.when(undecided).bit_or(w_.predicates, w_.predicates, hit | kUndecidedBit);
    hit <<= 1;
  }
  a_.compare(P0, w_.predicates, Compare::kGreaterEqual, 1U << kFirstHitBit);
  a_.any(P0, P0);
  stop_if_p0({offset, SavedStatus::kAtTrap});
}

void Trampolines::emit_body(uint32_t offset) {
  const Instruction instruction = linked_.at(offset);
  const uint32_t next = offset + kInstructionSize;
  if (uses_software_barrier(offset)) return emit_emulated_barrier(offset);
  switch (kind_of(instruction)) {
    case Kind::kBranch: return emit_branch(offset);
    case Kind::kAbsoluteCall: return emit_call(offset);
    case Kind::kAbsoluteIndirectCall: return emit_pointer_call(offset);
    case Kind::kExit: return emit_exit(offset);
    case Kind::kBlockBarrier: return emit_block_barrier(offset);
    case Kind::kCollective: return emit_collective(offset);
    case Kind::kConverge:
      // An exit lets the wait succeed early. Lanes that it woke must wait again after the stop.
      displace(offset);
      if (omits(Omission::kConvergenceChecks)) return end_site(next, false);
      return end_wait({offset, SavedStatus::kAtConvergence});
    case Kind::kWarpSync:
      displace(offset);
      if (omits(Omission::kWarpSyncChecks)) return end_site(next, false);
      return end_wait({offset, SavedStatus::kAtWarpSync});
    case Kind::kYield:
    case Kind::kBreak:  // it hands the warp to the lanes that it releases
      displace(offset);
      return end_site(next, true);
    case Kind::kIndirectBranch:
    case Kind::kIndirectCall:
      if (polls(offset)) {
        read_launch_stopping();
        stop_if_p0({offset, SavedStatus::kAtTrap});
      }
      [[fallthrough]];
    case Kind::kReturn:
      if (w_.plan.borrowed) w_.open();
      w_.note_group();
      if (w_.plan.borrowed) w_.close();
      displace(offset);
      return go_on_at(next, may_diverge(instruction));
    default: return emit_span(offset);
  }
}

/// A plain instruction, and the rest of its span, in which a branch may do harm.
void Trampolines::emit_span(uint32_t start) {
  uint32_t offset = start;
  do {
    emit_plain(offset);
    offset += kInstructionSize;
  } while (offset < linked_.size() && analysis_.site_for[offset / kInstructionSize] == start);
  end_site(offset, false);
}

void Trampolines::emit_branch(uint32_t offset) {
  const Instruction instruction = linked_.at(offset);
  const auto target = static_cast<uint32_t>(target_of(a_.architecture(), instruction, offset));
  const bool check = may_diverge(instruction) && !omits(Omission::kBranchChecks);
  const bool direct = !check && !polls(offset);
  const Label taken = direct ? enter(target) : a_.label();
  displace(offset, taken);
  if (is_conditional(instruction)) end_site(offset + kInstructionSize, check);
  if (direct) return;
  taken_.emplace_back([this, taken, offset, target, check, loops = target <= offset && !is_call(instruction)] {
    a_.bind(taken);
    if (!polls(offset)) return go_on_at(target, check);
    poll(target, loops ? trips_per_poll(linked_.through(offset).subspan(target / kInstructionSize)) : kCallsPerPoll);
  });
}

bool Trampolines::hooks_exit(uint32_t offset) const {
  return w_.spec.keeps_records() || (w_.spec.slot.shared_bytes > 0 && exits_after_writes_.contains(offset));
}

/// Lanes that finish while their block is stopping may have written shared memory since it was saved. Where blocks
/// keep records, all lanes that finish are counted.
void Trampolines::emit_exit(uint32_t offset) {
  const Instruction instruction = linked_.at(offset);
  if (hooks_exit(offset) && !omits(Omission::kExitHooks)) {
    const Label done = a_.label();
    w_.open();
    a_.mov(w_.x, RZ);
    a_.when(guard_of(instruction)).mov(w_.x, 1U);
    a_.compare(kExiting, w_.x, Compare::kNotEqual, 0U, second_guard_of(instruction));
    a_.any(P0, kExiting);
    if (!w_.spec.keeps_records()) {
      a_.when(!P0).branch(done);
      flush_copies(w_);
      w_.load_control(w_.x, offsetof(Control, flags));
      a_.compare(P0, w_.x, Compare::kNotEqual, 0U);
      a_.any(P0, P0);
    }
    a_.mov_offset(w_.stop_point, done);
    a_.when(P0).branch(routines_.thread_exit);
    a_.bind(done);
    w_.close();
  }
  displace(offset);
  end_site(offset + kInstructionSize, analysis_.has_break && may_diverge(instruction));
}

}  // namespace warpstop::rewrite
