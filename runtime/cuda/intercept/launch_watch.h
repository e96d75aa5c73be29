#pragma once

// Tells of every launch that a program makes, debugged or not. This is on the path of each launch, so it is kept short.

#include "runtime/cuda/intercept/intercept.h"
#include "runtime/cuda/intercept/launch_call.h"

namespace warpstop::intercept {

/// `capturing` says whether any stream is being captured.
void watch_launch_begin(Listener& listener, const CUpti_CallbackData& data, const LaunchCall& launch, bool capturing);
void watch_launch_end(Listener& listener, CUresult result);
/// Takes any call as it ends.
void watch_result(Listener& listener, CUpti_CallbackId call, CUresult result);
/// The calls by which programs wait for kernels, and so learn of a fault.
std::span<const CUpti_CallbackId> waiting_calls();

}  // namespace warpstop::intercept
