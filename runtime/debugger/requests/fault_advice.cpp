#include "instrumentation/rewrite/memory_checks.h"
#include "runtime/debugger/requests/events.h"

#include <algorithm>

#include "instrumentation/rewrite/checks.h"
#include "runtime/debugger/describe.h"
#include "support/text.h"
#include "support/words.h"

namespace warpstop::debugger {
namespace {

using api::CatchKind;

/// The catchpoints that stop before such a fault.
std::vector<CatchKind> catchpoints_for(device::Fault::Kind fault) {
  using enum device::Fault::Kind;
  if (fault == kAssertion || fault == kTrap) return {CatchKind::kAssert};
  if (fault == kBadAddress || fault == kMisalignedAddress) return {CatchKind::kMemory};
  if (fault == kUnspecified) return {CatchKind::kAssert, CatchKind::kMemory};
  return {};
}

std::string rerun_advice(const std::vector<CatchKind>& kinds) {
  if (kinds.size() > 1) {
    return "To stop before the cause, run again with \"catch assert\" and \"catch memory\", or with "
           "WARPSTOP_CATCH='assert; memory'.";
  }
  return fmt::format("To stop {0}, run again with \"catch {1}\" or WARPSTOP_CATCH={1}.",
                     kinds[0] == CatchKind::kAssert ? "at the failing assertion or trap" : "before the bad access",
                     name_of(kinds[0]));
}

const Breakpoint* active_catchpoint(Session& session, Target& target, CatchKind kind) {
  for (const auto& [number, breakpoint] : session.breakpoints.all()) {
    if (breakpoint.catches_in(target.launch().kernel) && breakpoint.catchpoint->kind == kind) return &breakpoint;
  }
  return nullptr;
}

std::string how_it_got_past(const Breakpoint& catchpoint, Target& target) {
  const CatchKind kind = catchpoint.catchpoint->kind;
  const rewrite::KernelCode code = target.code();
  auto unchecked = kind == CatchKind::kMemory ? rewrite::find_accesses(code).unchecked
                                              : rewrite::find_trap_instructions(code).unchecked;
  if (kind == CatchKind::kMemory) rewrite::find_copies(code).correct(unchecked);
  std::vector<std::string> gaps;
  if (catchpoint.condition) gaps.emplace_back("threads in which its condition is false");
  if (!catchpoint.catchpoint->suppressed.empty()) gaps.emplace_back("the places that it was told to pass over");
  if (catchpoint.ignore > 0) gaps.emplace_back("the hits that it was told to ignore");
  for (const auto& [what, offsets] : unchecked) {
    const cubin::CodeAddress first = code.address_at(offsets.front());
    gaps.push_back(fmt::format("{} (from {})", what, shown_address(target.symbols(), first)));
  }
  if (kind == CatchKind::kMemory) gaps.emplace_back("writes to read-only memory");
  gaps.emplace_back("the targets of indirect calls and returns");
  gaps.emplace_back("the driver's own functions, such as printf");
  return fmt::format("Catchpoint {} ({}) did not stop before this. It does not check: {}.", catchpoint.number,
                     name_of(kind), comma_list(gaps));
}

}  // namespace

std::string fault_advice(device::Fault::Kind fault, const Breakpoints& breakpoints) {
  const std::vector<CatchKind> kinds = catchpoints_for(fault);
  for (const auto& [number, breakpoint] : breakpoints) {
    const auto& catchpoint = breakpoint.catchpoint;
    if (!breakpoint.enabled || !catchpoint || !catchpoint->kernels.empty()) continue;
    if (!catchpoint->more_kernels.empty() || !catchpoint->skipped.empty()) continue;
    if (std::ranges::count(kinds, catchpoint->kind) == 0) continue;
    return fmt::format("Catchpoint {} ({}) could not check that launch, which ran without the debugger.", number,
                       name_of(catchpoint->kind));
  }
  if (!kinds.empty()) return rerun_advice(kinds);
  if (fault != device::Fault::Kind::kTimeout) return "";
  return "The watchdog ended it. \"set slice 10\" keeps that off, and \"catch hang SECONDS\" shows where it spins.";
}

std::string fault_advice(device::Fault::Kind fault, Session& session, Target& target) {
  const std::vector<CatchKind> kinds = catchpoints_for(fault);
  if (kinds.empty()) return fault_advice(fault, {});
  std::vector<CatchKind> untried;
  const Breakpoint* passed = nullptr;
  for (const CatchKind kind : kinds) {
    if (target.unremedied.contains(kind)) {
      return "The last stop caught this, and going on let it happen. At such a stop, \"skip\" moves past it.";
    }
    const Breakpoint* active = active_catchpoint(session, target, kind);
    const bool on_by_default = kind == CatchKind::kAssert && session.settings.catch_assert;
    if (active != nullptr) passed = active;
    if (active == nullptr && !on_by_default) untried.push_back(kind);
  }
  if (!untried.empty()) return rerun_advice(untried);
  return passed != nullptr ? how_it_got_past(*passed, target) : "";
}

}  // namespace warpstop::debugger
