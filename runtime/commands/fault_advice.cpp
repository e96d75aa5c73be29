#include "runtime/commands/fault_advice.h"

#include <algorithm>
#include <cctype>
#include <vector>

#include "instrumentation/rewrite/checks.h"
#include "runtime/commands/catch_reports.h"
#include "runtime/commands/text.h"
#include "support/text.h"

namespace warpstop::commands {
namespace {

using CatchKind = control::Catchpoint::Kind;

bool mentions(std::string_view error, std::initializer_list<std::string_view> words) {
  std::string lower(error);
  std::ranges::transform(lower, lower.begin(), [](unsigned char letter) { return std::tolower(letter); });
  return std::ranges::any_of(words, [&](std::string_view word) { return lower.find(word) != lower.npos; });
}

/// The catchpoints that stop before such a fault.
std::vector<CatchKind> catchpoints_for(std::string_view error) {
  if (mentions(error, {"assert", "trap"})) return {CatchKind::kAssert};
  if (mentions(error, {"address", "memory access"})) return {CatchKind::kMemory};
  // A GPU reports a trap as an unspecified failure, or as an illegal instruction.
  if (mentions(error, {"launch failure", "illegal instruction"})) return {CatchKind::kAssert, CatchKind::kMemory};
  return {};
}

std::string rerun_advice(const std::vector<CatchKind>& kinds) {
  if (kinds.size() > 1) {
    return "To stop before the cause, run again with \"catch assert\" and \"catch memory\", or with "
           "WARPSTOP_CATCH='assert; memory'.";
  }
  return fmt::format("To stop {0}, run again with \"catch {1}\" or WARPSTOP_CATCH={1}.",
                     kinds[0] == CatchKind::kAssert ? "at the failing assertion or trap" : "before the bad access",
                     catch_name(kinds[0]));
}

const control::Breakpoint* active_catchpoint(Session& session, control::Target& target, CatchKind kind) {
  for (const auto& [number, breakpoint] : session.debugger().breakpoints()) {
    if (breakpoint.catches_in(target.launch().kernel) && breakpoint.catchpoint->kind == kind) return &breakpoint;
  }
  return nullptr;
}

std::string how_it_got_past(const control::Breakpoint& catchpoint, control::Target& target) {
  const CatchKind kind = catchpoint.catchpoint->kind;
  const rewrite::KernelCode code = target.code();
  const auto unchecked = kind == CatchKind::kMemory ? rewrite::find_accesses(code).unchecked
                                                    : rewrite::find_trap_instructions(code).unchecked;
  std::vector<std::string> gaps;
  if (catchpoint.condition) gaps.emplace_back("threads in which its condition is false");
  if (catchpoint.ignore > 0) gaps.emplace_back("the hits that it was told to ignore");
  for (const auto& [what, offsets] : unchecked) {
    const cubin::CodeAddress first = code.address_at(offsets.front());
    gaps.push_back(fmt::format("{} (from {})", what, printable(target.symbols().describe(first))));
  }
  if (kind == CatchKind::kMemory) gaps.emplace_back("writes to read-only memory");
  gaps.emplace_back("the targets of indirect calls and returns");
  gaps.emplace_back("the driver's own functions, such as printf");
  return fmt::format("Catchpoint {} ({}) did not stop before this. It does not check: {}.", catchpoint.number,
                     catch_name(kind), comma_list(gaps));
}

}  // namespace

void PendingCatches::note_stop(const control::Target& target, const control::StopReport& report) {
  forget(target);
  for (const control::BreakpointHit& hit : report.hits) {
    if (hit.finding) kinds_[target.number()].insert(hit.finding->kind);
  }
}

bool PendingCatches::has(const control::Target& target, CatchKind kind) const {
  const auto found = kinds_.find(target.number());
  return found != kinds_.end() && found->second.contains(kind);
}

std::string fault_advice(std::string_view error, const control::Breakpoints& breakpoints) {
  const std::vector<CatchKind> kinds = catchpoints_for(error);
  for (const auto& [number, breakpoint] : breakpoints) {
    const auto& catchpoint = breakpoint.catchpoint;
    if (!breakpoint.enabled || !catchpoint || !catchpoint->kernels.empty()) continue;
    if (std::ranges::count(kinds, catchpoint->kind) == 0) continue;
    return fmt::format("Catchpoint {} ({}) could not check that launch, which ran without the debugger.", number,
                       catch_name(catchpoint->kind));
  }
  if (!kinds.empty()) return rerun_advice(kinds);
  if (!mentions(error, {"timeout", "timed out"})) return "";
  return "The watchdog ended it. \"set slice 10\" keeps that off, and \"catch hang SECONDS\" shows where it spins.";
}

std::string fault_advice(std::string_view error, Session& session, control::Target& target) {
  const std::vector<CatchKind> kinds = catchpoints_for(error);
  if (kinds.empty()) return fault_advice(error, {});
  std::vector<CatchKind> untried;
  const control::Breakpoint* passed = nullptr;
  for (const CatchKind kind : kinds) {
    if (session.state<PendingCatches>().has(target, kind)) {
      return "The last stop caught this, and going on let it happen. At such a stop, \"skip\" moves past it.";
    }
    const control::Breakpoint* active = active_catchpoint(session, target, kind);
    const bool on_by_default = kind == CatchKind::kAssert && session.debugger().settings().catch_assert;
    if (active != nullptr) passed = active;
    if (active == nullptr && !on_by_default) untried.push_back(kind);
  }
  if (!untried.empty()) return rerun_advice(untried);
  return passed != nullptr ? how_it_got_past(*passed, target) : "";
}

}  // namespace warpstop::commands
