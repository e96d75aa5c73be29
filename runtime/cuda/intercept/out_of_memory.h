#pragma once

// The debugger's GPU memory is the program's to have. A call that fails for lack of it is made again, once the debugger
// has given its own back.

#include <cupti.h>

#include <span>

#include "runtime/cuda/intercept/intercept.h"

namespace warpstop::intercept {

/// The calls that only make_up_for_debugger() needs to see.
std::span<const CUpti_CallbackId> memory_calls();

/// Takes any driver call as it ends. It may change the call's result, and what cuMemGetInfo tells is free.
void make_up_for_debugger(Listener& listener, CUpti_CallbackId call, const CUpti_CallbackData& data);

}  // namespace warpstop::intercept
