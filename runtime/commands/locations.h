#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "runtime/commands/session.h"

namespace warpstop::commands {

/// A location as typed, with what it leaves out taken from the selected frame: the file of a bare line number, or all
/// of it. With nothing stopped, a bare number is in the program's only `.cu` file. Throws an Error if there is no such
/// default.
control::Location read_location(Session& session, std::string_view text);

/// A Completer: the functions and files of the loaded modules.
std::vector<std::string> complete_location(Session& session, std::string_view arguments);

}  // namespace warpstop::commands
