#pragma once

// What a stop for a hang or an interrupt shows. It is defined with the listings of threads, whose form it has.

#include "runtime/commands/session.h"

namespace warpstop::commands {

/// All saved threads by place, with what they wait for.
Json waits_data(Session& session);
std::string waits_text(const Json& waits);

}  // namespace warpstop::commands
