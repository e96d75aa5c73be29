#pragma once

// How catchpoints, watchpoints and what they find appear in data, and in text.

#include <optional>
#include <string>
#include <string_view>

#include "runtime/commands/output.h"
#include "runtime/control/reports.h"

namespace warpstop::commands {

/// The members that a catchpoint or a watchpoint adds to a breakpoint's data.
Json catchpoint_data(const control::Catchpoint& catchpoint);
/// The address in such data; empty unless it is a bound watchpoint's.
std::string watched_address_text(const Json& catchpoint);

/// The word after `catch`, or the command that sets such a watchpoint.
const char* catch_name(control::Catchpoint::Kind kind);
std::optional<control::Catchpoint::Kind> catch_named(std::string_view name);
/// "catchpoint" or "watchpoint".
const char* type_of(control::Catchpoint::Kind kind);
Json finding_data(const control::Finding& finding);
/// `Catchpoint 1 (memory)` or `Watchpoint 2`, for a hit that has "caught".
std::string catch_title(const Json& hit);
/// What such a hit found, as whole lines.
std::string finding_text(const Json& hit);

}  // namespace warpstop::commands
