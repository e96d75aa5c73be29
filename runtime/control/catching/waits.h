#pragma once

#include <string>

#include "runtime/control/target.h"

namespace warpstop::control {

/// What a thread waits for, as far as its code and registers tell: `global 0x7f00, which holds 0` for one that keeps
/// reading that in a short loop, or `barrier 1, which needs 64 threads`. Empty if they tell nothing.
std::string what_it_awaits(Target& target, ThreadId thread);

}  // namespace warpstop::control
