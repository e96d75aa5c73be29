#pragma once

#include <deque>
#include <functional>

#include "instrumentation/rewrite/codegen/routines.h"
#include "instrumentation/rewrite/rewriter.h"
#include "instrumentation/sass/quick.h"

namespace warpstop::rewrite {

/// Writes the trampolines of a shadow. At each site it replaces an instruction with a branch to a trampoline, which
/// checks something, runs the displaced instruction and branches back. In a loop that would cost two branches for each
/// site, so there every instruction is displaced, and each trampoline falls through into the next.
class Trampolines : Emitter {
 public:
  Trampolines(Workspace& workspace, const Routines& routines, std::span<const Trap> traps,
              const std::set<ResumePoint>& resume_points, const Variant& variant);

  /// Returns the label of the kernel's first instruction, wherever that has been displaced to.
  sass::Label start() { return enter(0); }
  void emit();
  /// Emits a stub for each point at which a trampoline can stop and for each requested resume point, and lists them.
  std::map<ResumePoint, ShadowOffset> emit_resume_stubs();
  /// See Shadow::displaced.
  const std::map<KernelOffset, ShadowOffset>& displaced() const { return displaced_; }
  /// See Shadow::trampoline_sites.
  const std::map<ShadowOffset, std::optional<KernelOffset>>& trampoline_sites() const { return trampoline_sites_; }

 private:
  static constexpr uint32_t kCallsPerPoll = 32;

  struct Site {
    sass::Label enter, past_traps;
    std::vector<const Trap*> traps;
    bool only_displaced = false;
  };
  struct StopPoint {
    KernelOffset offset;
    SavedStatus status;
    bool after_jump = false;
    std::optional<sass::Reg> partners;  ///< stop only if a lane of this mask has stopped
  };
  static StopPoint before(KernelOffset offset) { return {offset, SavedStatus::kReady}; }
  static StopPoint after_jump_to(KernelOffset offset) { return {offset, SavedStatus::kReady, true}; }

  bool needs_site(KernelOffset offset) const;
  void displace_loops();
  bool keeps_operands(KernelOffset offset) const;
  Site& site_at(KernelOffset offset);
  sass::Label enter(KernelOffset offset);
  bool polls(KernelOffset offset) const;
  bool hooks_exit(KernelOffset offset) const;
  std::optional<sass::UniformPred> stop_hint() const;

  // The steps that trampolines are made of.
  void stop_if_p0(StopPoint point);
  void check_warp_slowly(StopPoint point);
  void check_warp(StopPoint point, std::optional<sass::Label> then = {});
  void poll(KernelOffset offset, uint32_t trips);
  void read_launch_stopping();
  std::optional<StopPoint> wake_check(KernelOffset offset, bool needed = true) const;
  void continue_at(KernelOffset offset, std::optional<StopPoint> check = {});
  void end_trampoline(KernelOffset next, std::optional<StopPoint> check = {});
  void displace(KernelOffset offset, std::optional<sass::Label> to = {}) {
    displace_as(offset, linked_.at(offset), to);
  }
  void displace_as(KernelOffset offset, sass::Instruction instruction, std::optional<sass::Label> target = {});
  void skip_unless_guarded(KernelOffset offset, KernelOffset next);

  // The kinds of trampoline.
  void emit_traps(KernelOffset offset, const Site& site);
  void test_traps(KernelOffset offset, const Site& site);
  void emit_span(KernelOffset start);
  void emit_body(KernelOffset offset);
  void emit_branch(KernelOffset offset);
  void emit_exit(KernelOffset offset);

  // These are in call_trampolines.cpp.
  void call_driver(KernelOffset offset);
  void emit_call(KernelOffset offset);
  void emit_pointer_call(KernelOffset offset);

  // These are in barrier_trampolines.cpp.
  bool cooperates_at(KernelOffset offset) const;
  bool uses_software_barrier(KernelOffset offset) const;
  void count_threads(unsigned barrier);
  void count_threads_quickly(sass::Instruction replaced, unsigned barrier, sass::Label some_exited);
  void find_wgmma_chains();
  void emulate_barrier(std::span<const sass::Instruction> code, KernelOffset offset);
  void for_whole_warp(const std::function<void()>& body);
  void check_partners(KernelOffset start);
  void displace_after_emulation(KernelOffset offset);
  void displace_region(KernelOffset start, KernelOffset end);
  void emit_plain(KernelOffset offset);
  void emit_wgmma(KernelOffset offset);
  void emit_register_limit(KernelOffset offset);
  void emit_emulated_barrier(KernelOffset offset);
  void emit_block_barrier(KernelOffset offset);
  void emit_collective(KernelOffset start);
  void emit_collective_barrier(KernelOffset start, unsigned id);
  void emit_emulated_collective(KernelOffset start, KernelOffset barrier);

  const LinkedKernel& linked_;
  const Analysis& analysis_;
  const Routines& routines_;
  const Variant& variant_;
  const std::set<KernelOffset> exits_after_writes_;
  std::map<KernelOffset, Site> sites_;
  std::optional<KernelOffset> following_;  ///< the site after the one that is being emitted
  /// This code is emitted after all trampolines: first the taken sides of branches, then the paths that seldom run.
  std::deque<std::function<void()>> taken_branches_, cold_paths_;
  std::set<ResumePoint> resume_points_;
  std::set<KernelOffset> chain_starts_, chain_ends_;
  std::map<KernelOffset, ShadowOffset> displaced_;
  std::map<ShadowOffset, std::optional<KernelOffset>> trampoline_sites_;
};

}  // namespace warpstop::rewrite
