#pragma once

// Most conditions are false nearly always, for a reason that one comparison can tell. Such a *screen* needs no open
// workspace, so it waits for nothing but the value that it reads.

#include <span>
#include <vector>

#include "instrumentation/rewrite/codegen/workspace.h"
#include "instrumentation/rewrite/trap.h"
#include "instrumentation/sass/arithmetic.h"

namespace warpstop::rewrite {

/// A comparison of one word with a constant. Where it fails, its trap neither matches nor is undecided.
struct PreCheck {
  sass::Number type;
  sass::Reg reg = sass::RZ;
  std::optional<sass::Special> special;  ///< if it is not a register
  sass::Compare compare;
  uint32_t constant = 0;
};

/// A few of a trap's screens, or none if it has none that a shadow with these registers can test.
std::vector<PreCheck> pre_checks_of(const Trap& trap, const ShadowSpec& spec, const RegisterPlan& registers);

/// Goes to `passed` if any lane passes them all. The workspace is closed.
void emit_pre_checks(Workspace& workspace, std::span<const PreCheck> pre_checks, sass::Label passed);

}  // namespace warpstop::rewrite
