#pragma once

#include <span>

#include "instrumentation/rewrite/link/shadow_spec.h"
#include "instrumentation/rewrite/trap.h"
#include "instrumentation/rewrite/variant.h"

namespace warpstop::rewrite {

/// Which registers one shadow's generated code has.
struct RegisterPlan {
  /// Of the workspace. The rest of it are temporaries, of which there are at least as many.
  static constexpr unsigned kFixedRegisters = 6;
  /// What a kernel must declare to use some registers: the top two hold a suspended lane's pc.
  static constexpr uint32_t declared(uint32_t usable) { return usable + 2; }

  sass::Reg first;  ///< of the workspace; a multiple of four
  unsigned size = 0;
  bool borrowed = false;  ///< the workspace overlaps the program's registers, whose values wait below its stack pointer
  /// These are never the program's, so fast paths can use them with the workspace closed.
  std::optional<sass::Reg> scratch;
  std::optional<sass::Pred> predicate;
  std::optional<sass::UniformReg> uniform;  ///< with the spare uniform predicate, it can stand in for `predicate`
  uint32_t count = 0;                       ///< that the shadow declares

  bool has_quick_barriers() const { return scratch && (predicate || uniform); }
};

/// Throws Refusal if the traps need more than there can be.
RegisterPlan plan_registers(const ShadowSpec& spec, std::span<const Trap> traps, const Variant& variant);

}  // namespace warpstop::rewrite
