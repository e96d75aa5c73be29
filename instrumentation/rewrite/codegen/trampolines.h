#pragma once

#include <deque>
#include <functional>

#include "instrumentation/rewrite/codegen/routines.h"
#include "instrumentation/rewrite/rewriter.h"
#include "instrumentation/sass/quick.h"

namespace warpstop::rewrite {

/// Replaces instructions with branches to appended code, which checks something, runs the displaced instruction and
/// branches back. In a loop that would cost two branches a site, so there every instruction is displaced, and each
/// runs on into the next. Offsets are into LinkedKernel::code.
class Trampolines {
 public:
  Trampolines(Workspace& workspace, const Routines& routines, std::span<const Trap> traps,
              const std::set<ResumePoint>& resume_points, const Variant& variant);

  /// The kernel's first instruction, wherever it has moved to.
  sass::Label start() { return enter(0); }
  void emit();
  /// Emits a landing for each place where the sites can stop and for the resume points, and tells where they are.
  std::map<ResumePoint, uint32_t> emit_resume_stubs();
  /// Where each displaced instruction now is.
  const std::map<uint32_t, uint32_t>& displaced() const { return displaced_; }
  /// See Shadow::owners.
  const std::map<uint32_t, std::optional<uint32_t>>& trampoline_sites() const { return trampoline_sites_; }

 private:
  static constexpr uint32_t kCallsPerPoll = 32;

  struct Site {
    sass::Label enter, past_traps;
    std::vector<const Trap*> traps;
    bool only_displaced = false;
  };
  struct StopPoint {
    uint32_t offset;
    SavedStatus status;
    bool after_jump = false;
    std::optional<sass::Reg> partners;  ///< stop only if a lane of this mask has stopped
  };
  static StopPoint before(uint32_t offset) { return {offset, SavedStatus::kReady}; }

  static StopPoint after_jump_to(uint32_t offset) { return {offset, SavedStatus::kReady, true}; }

  bool needs_site(uint32_t offset) const;
  void displace_loops();
  bool keeps_operands(uint32_t offset) const;
  Site& site_at(uint32_t offset);
  sass::Label enter(uint32_t offset);
  bool polls(uint32_t offset) const;
  bool hooks_exit(uint32_t offset) const;
  bool omits(Omission part) const { return variant_.omitted == part; }
  std::optional<sass::UniformPred> stop_hint() const;

  // What a site is made of.
  void stop_if_p0(StopPoint place);
  void confirm_warp_running(StopPoint place);
  void check_warp(StopPoint place, std::optional<sass::Label> then = {});
  void poll(uint32_t offset, uint32_t trips);
  void read_launch_stopping();
  void go_on_at(uint32_t offset, bool check);
  void end_site(uint32_t next, bool check);
  void end_wait(StopPoint place);
  void displace(uint32_t offset, std::optional<sass::Label> target = {});
  void displace_as(uint32_t offset, sass::Instruction instruction, std::optional<sass::Label> target = {});
  void skip_unless_guarded(uint32_t offset, uint32_t next);

  // The kinds of site.
  void emit_traps(uint32_t offset, const Site& site);
  void test_traps(uint32_t offset, const Site& site);
  void emit_span(uint32_t start);
  void emit_body(uint32_t offset);
  void emit_branch(uint32_t offset);
  void emit_exit(uint32_t offset);

  // Those in call_trampolines.cpp.
  void call_driver(uint32_t offset);
  void emit_call(uint32_t offset);
  void emit_pointer_call(uint32_t offset);

  // Those in barrier_trampolines.cpp.
  bool works_with_others(uint32_t offset) const;
  bool uses_software_barrier(uint32_t offset) const;
  void count_threads(unsigned barrier);
  void count_threads_quickly(sass::Instruction replaced, unsigned barrier, sass::Label some_gone);
  void agree_on_stopping(unsigned barrier);
  void find_wgmma_chains();
  void emulate_barrier(std::span<const sass::Instruction> code, uint32_t offset);
  void for_whole_warp(const std::function<void()>& body);
  void check_partners(uint32_t start);
  void displace_after_emulation(uint32_t offset);
  void displace_region(uint32_t start, uint32_t end);
  void emit_plain(uint32_t offset);
  void emit_wgmma(uint32_t offset);
  void emit_register_limit(uint32_t offset);
  void emit_emulated_barrier(uint32_t offset);
  void emit_block_barrier(uint32_t offset);
  void emit_collective(uint32_t start);
  void emit_collective_barrier(uint32_t start, unsigned id);
  void emit_emulated_collective(uint32_t start, uint32_t barrier);

  Workspace& w_;
  sass::Assembler& a_;
  const LinkedKernel& linked_;
  const Analysis& analysis_;
  const Routines& routines_;
  const Variant& variant_;
  const std::set<uint32_t> exits_after_writes_;
  std::map<uint32_t, Site> sites_;
  std::optional<uint32_t> following_;  ///< the site after the one that is being emitted
  /// Code that goes after all sites: first the ways from branches to their targets, then what is seldom run.
  std::deque<std::function<void()>> taken_, cold_;
  std::set<ResumePoint> stops_;
  std::set<uint32_t> chain_starts_, chain_ends_;
  std::map<uint32_t, uint32_t> displaced_;
  std::map<uint32_t, std::optional<uint32_t>> trampoline_sites_;
};

}  // namespace warpstop::rewrite
