#pragma once

// What the commands that set breakpoints, catchpoints and watchpoints share.

#include "runtime/commands/session.h"
#include "runtime/expression/syntax.h"

namespace warpstop::commands {

/// Whether evaluating it would change anything.
bool assigns(const expression::Syntax& syntax);
/// Parts `LOCATION if EXPR`. A path in quotes may hold the word.
std::pair<std::string_view, std::optional<std::string_view>> split_condition(std::string_view text);
/// Throws an Error if it is already plain that the text is no condition for that breakpoint.
std::shared_ptr<const expression::Expression> read_condition(Session& session, std::string_view text,
                                                             const control::Breakpoint& breakpoint);
Json breakpoint_data(Session& session, const control::Breakpoint& breakpoint);

}  // namespace warpstop::commands
