#pragma once

// Names the frames of the program's threads, which run in this process.

#include "runtime/api/places.h"
#include "runtime/host/stack.h"

namespace warpstop::debugger {

/// From the caller of CUDA outwards. If it is the stack of a launch, `kernel` is the symbol of that.
std::vector<host::Frame> host_frames_of(const host::Stack& stack, std::string_view kernel = {});
/// The one that a user would look at first: the innermost that is the user's own and has a line.
std::optional<host::Frame> users_frame_of(const host::Stack& stack, std::string_view kernel = {});
/// The function of CUDA's runtime that a stack is in, such as `cudaFree`; empty if it has called the driver itself.
std::string runtime_call_of(const host::Stack& stack);
/// Whether a stack passes through cuBLAS, cuDNN or another of NVIDIA's libraries that bring their own kernels.
bool is_in_kernel_library(const host::Stack& stack);

/// Whether a frame is in the system's code, in CUDA's or in an installed package's.
bool is_library_frame(const host::Frame& frame);
api::Place place_of(const host::Frame& frame);
std::optional<api::Place> users_place_of(const host::Stack& stack, std::string_view kernel = {});
/// `main at solver.cu:40`
std::string host_place_text(const api::Place& place);

}  // namespace warpstop::debugger
