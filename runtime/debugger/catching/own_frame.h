#pragma once

// A bug that is caught inside atomicAdd(), sqrtf() or assert() is shown at the line that called it.

#include "runtime/debugger/launches/target.h"

namespace warpstop::debugger {

bool is_cudas_own(const symbols::SourceFrame& frame);
/// A thread's innermost frame that is the program's own, and its level; or else the innermost of all.
std::pair<size_t, symbols::Frame> programs_frame(Target& target, ThreadId thread);

}  // namespace warpstop::debugger
