#pragma once

// Ways to go on from a caught bug without letting it happen. Each gives the number of threads that it changed, or
// throws an Error that says why and changes nothing.

#include "runtime/debugger/catching/catch_traps.h"

namespace warpstop::debugger {

/// Moves the threads that a stop has caught past their bad access, trap or assertion. A load gives them zero.
/// The lanes that run with them must not be left behind, so the host makes their accesses for them.
uint64_t skip_caught(Target& target, const StopReport& report, CatchState& catch_state);

/// Changes the address register of each thread that was caught at a bad access, so that it uses the address that an
/// expression has in that thread. In it `$address` is the bad one.
uint64_t redirect_caught(Target& target, const StopReport& report, CatchState& catch_state,
                         const expression::Expression& address, expression::History history);

}  // namespace warpstop::debugger
