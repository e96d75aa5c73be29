#pragma once

#include <optional>
#include <string>

#include "runtime/commands/output.h"
#include "runtime/commands/session.h"

// What run control reports, as data and as text.
namespace warpstop::commands {

Output make_output(Json data, std::string coloured);

Event stopped_event(Session& session, const control::StopReport& report);
Event held_event();
Event resumed_event(control::Target& target);
Event launch_ended_event(Session& session, control::Target& target, const control::LaunchEnd& end);
Event verified_event(const device::Launch& launch, control::Module& module, const preempt::VerifyReport& report);
Event breakpoint_event(const control::BreakpointNews& news);
Event output_event(const Result& result);
Event notice_event(const std::string& message);
Event undebugged_event(const std::string& message);
/// For a fault outside any debugged launch.
Event fault_event(const std::string& message);
Event exited_event(const control::Breakpoints& breakpoints, std::optional<int> status);

/// Why a breakpoint is not bound and what is near, as sentences that each follow a space; or nothing.
std::string miss_text(const control::Miss& miss);

}  // namespace warpstop::commands
