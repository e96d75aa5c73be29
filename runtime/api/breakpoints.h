// Breakpoints, catchpoints and watchpoints. They share their numbers, and the requests that change them.
#pragma once

#include "runtime/api/values.h"

namespace warpstop::api {

WARPSTOP_ENUM(BreakpointType, '-', kBreakpoint, kCatchpoint, kWatchpoint, kDprintf)
WARPSTOP_ENUM(CatchKind, '-', kMemory, kNan, kAssert, kHang, kRace, kUnwritten, kSync, kWatch, kRwatch, kAwatch)

inline bool is_watch(CatchKind kind) { return kind >= CatchKind::kWatch; }

/// What a catchpoint or a watchpoint waits for.
struct Catch {
  CatchKind kind = CatchKind::kMemory;
  std::string kernels;                    ///< a pattern; empty for all
  bool infinities = true;                 ///< for kNan
  bool stored = false;                    ///< for kNan: only what reaches memory
  double seconds = 0;                     ///< for kHang
  std::string expression;                 ///< for a watchpoint
  std::vector<std::string> more_kernels;  ///< further patterns beside `kernels`
  std::vector<std::string> skipped;       ///< patterns of the kernels to leave out
  std::vector<Location> suppressed;       ///< the lines, instructions and functions that it passes over

  static constexpr double kFewestSeconds = 0.001, kMostSeconds = 1e6;
  static bool allows_seconds(double limit) { return limit >= kFewestSeconds && limit <= kMostSeconds; }
  bool operator==(const Catch&) const = default;
  WARPSTOP_MEMBERS(kind, kernels, infinities, stored, seconds, expression, more_kernels, skipped, suppressed)
};

/// What a breakpoint prints instead of stopping.
struct Dprintf {
  static constexpr size_t kMostExpressions = 32;
  std::string format;  ///< as it stands between the quotes in C
  std::vector<std::string> expressions;
  Text output;  ///< a file that takes the place of `printed` events

  bool operator==(const Dprintf&) const = default;
  WARPSTOP_MEMBERS(format, expressions, output)
};

/// The hits that take effect, which are counted from 1: those from `first` to `last` that are multiples of `every`.
struct HitCounts {
  uint64_t first = 1;
  std::optional<uint64_t> last;
  uint64_t every = 1;

  bool has(uint64_t hit) const { return hit >= first && hit <= last.value_or(hit) && hit % every == 0; }
  WARPSTOP_MEMBERS(first, last, every)
};

struct Breakpoint {
  uint32_t number = 0;
  BreakpointType type = BreakpointType::kBreakpoint;
  std::string location;              ///< for showing; of a catchpoint, the command that would set it
  std::optional<Location> resolved;  ///< in a form that means the same in any process
  bool enabled = true, temporary = false, pending = false;
  uint64_t hits = 0, ignore = 0;
  Text condition;
  std::vector<std::string> commands;
  std::vector<Place> sites;  ///< the first few of `site_count`
  size_t site_count = 0;
  Text reason;  ///< while it has never bound: why not, and what is `near`
  std::optional<std::vector<std::string>> near;
  // Of a catchpoint or a watchpoint.
  std::optional<CatchKind> kind;
  Text kernels, expression;
  std::optional<double> seconds;
  std::optional<Space> space;
  std::optional<Hex> address;
  std::optional<uint64_t> size;
  std::optional<std::vector<std::string>> skipped;
  std::optional<std::vector<Location>> suppressed;
  std::optional<Dprintf> dprintf;
  std::optional<HitCounts> only_hits;
  WARPSTOP_MEMBERS(number, type, location, resolved, enabled, temporary, pending, hits, ignore, condition, commands,
                   sites, site_count, reason, near, kind, kernels, expression, seconds, space, address, size, skipped,
                   suppressed, dprintf, only_hits)
};

/// Why a breakpoint is not bound and what is near, as sentences that each follow a space; or nothing.
std::string miss_text(const std::string& reason, const std::vector<std::string>& near);

struct SetBreakpoint {
  Location location;
  std::optional<Catch> catches;  ///< takes the place of the location
  Text condition;
  Flag temporary;
  Scope scope;  ///< in which a watchpoint's address is taken
  /// None for the next one. A client gives it so that a breakpoint has one number in all processes.
  std::optional<uint32_t> number;
  std::optional<Dprintf> dprintf;
  std::optional<HitCounts> only_hits;
  WARPSTOP_REQUEST("set-breakpoint", Breakpoint, location, catches, condition, temporary, scope, number, dprintf,
                   only_hits)
};

struct SetCondition {
  uint32_t number = 0;
  Text condition;
  WARPSTOP_REQUEST("set-condition", Breakpoint, number, condition)
};

/// One breakpoint, which must exist, or with `last` those that there are up to it.
struct NumberRange {
  uint32_t first = 0;
  std::optional<uint32_t> last;
  WARPSTOP_MEMBERS(first, last)
};

/// Empty for all breakpoints.
using Numbers = std::vector<NumberRange>;

WARPSTOP_LIST(BreakpointList, Breakpoint, breakpoints);

struct ListBreakpoints {
  Numbers numbers;
  Flag watchpoints;  ///< only those
  WARPSTOP_REQUEST("list-breakpoints", BreakpointList, numbers, watchpoints)
};

struct ChangedBreakpoints {
  std::vector<uint32_t> numbers;
  std::optional<uint32_t> number;  ///< the first of them, with an ignore count
  std::optional<uint64_t> ignore;
  std::optional<std::vector<std::string>> commands;
  WARPSTOP_MEMBERS(numbers, number, ignore, commands)
};

struct ChangeBreakpoints {
  Numbers numbers;
  std::optional<Location> at;  ///< this or `newest` takes the place of the numbers
  Flag newest, remove;
  std::optional<bool> enabled;
  std::optional<uint64_t> ignore;
  std::optional<std::vector<std::string>> commands;  ///< lines of the command language, to run at each stop
  std::vector<Location> suppress;                    ///< more places for catchpoints to pass over
  WARPSTOP_REQUEST("change-breakpoints", ChangedBreakpoints, numbers, at, newest, remove, enabled, ignore, commands,
                   suppress)
};

/// The highest number that a breakpoint has been given.
struct Numbered {
  uint32_t number = 0;
  WARPSTOP_EVENT("numbered", number)
};

struct LastNumber {
  Flag announce;  ///< from now on each new breakpoint gives that event, so that a client can avoid its number
  WARPSTOP_REQUEST("last-number", Numbered, announce)
};

WARPSTOP_ENUM(BreakpointChange, '-', kBound, kMoved, kOnHost, kUnchecked, kStuck)

/// Instructions of one kernel that a catchpoint does not cover.
struct UncheckedPart {
  std::string what, where;
  WARPSTOP_MEMBERS(what, where)
};

struct BreakpointChanged {
  BreakpointChange change = BreakpointChange::kBound;
  uint32_t number = 0;
  std::string message;
  std::optional<std::vector<UncheckedPart>> unchecked;
  WARPSTOP_EVENT("breakpoint", change, number, message, unchecked)
};

struct Remedied {
  uint64_t threads = 0;
  WARPSTOP_MEMBERS(threads)
};

/// Moves the threads that a stop has caught past their bad access, or gives the access another address.
struct Remedy {
  Text address;  ///< an expression, which is evaluated in each of them
  WARPSTOP_REQUEST("remedy", Remedied, address)
};

struct Suppression {
  uint32_t number = 0;
  CatchKind kind = CatchKind::kMemory;
  std::vector<Location> places;
  WARPSTOP_MEMBERS(number, kind, places)
};

WARPSTOP_LIST(Suppressed, Suppression, suppressions);

/// Makes the catchpoints that have caused the stop pass over the places of their findings from now on.
struct Suppress {
  WARPSTOP_REQUEST("suppress", Suppressed)
};

}  // namespace warpstop::api
