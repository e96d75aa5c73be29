#pragma once

#include <string_view>

namespace warpstop::commands {

/// Scripts for cuda-gdb begin with settings that this debugger does not have. This takes what follows `set`, and is
/// true if it is one of those and asks for what happens here anyway. It throws an Error if it asks for anything else.
bool accept_gdb_setting(std::string_view text);

}  // namespace warpstop::commands
