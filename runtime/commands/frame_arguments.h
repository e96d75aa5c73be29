#pragma once

#include <string>

#include "runtime/commands/output.h"
#include "runtime/commands/session.h"

// A frame's arguments, which backtraces and stops show alike.
namespace warpstop::commands {

/// The selected frame's arguments: values, each with a "name". Throws an Error if the debug information is damaged.
Json selected_arguments(Session& session);
/// `n=4, out=0x7f00`
std::string arguments_text(const Json& arguments);

}  // namespace warpstop::commands
