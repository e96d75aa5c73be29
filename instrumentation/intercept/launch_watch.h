#pragma once

// Tells of every launch that a program makes, debugged or not. This is on the path of each launch, so it is kept short.

#include <string_view>

#include "instrumentation/intercept/launch_call.h"

namespace warpstop::intercept {

/// Called on the program's threads, by several at once.
class LaunchWatcher {
 public:
  struct Seen {
    const char* symbol = nullptr;
    int device = 0;
    LaunchShape shape;
  };

  virtual ~LaunchWatcher() = default;
  /// As the call begins, since a launch that is being debugged stays inside it.
  virtual void launched(const Seen& launch) = 0;
  /// That launch did not go to its device after all.
  virtual void withdrawn(const Seen& launch, std::string_view reason) = 0;
  virtual void graph_launched() = 0;
  /// The program has waited for all work of its context, which ended well.
  virtual void synchronized() = 0;
  /// One of the program's calls has failed because a kernel did.
  virtual void faulted(std::string_view error) = 0;
};

/// Before start(). The watcher must never be destroyed.
void watch_launches(LaunchWatcher& watcher);

// For the interceptor. `capturing` says whether any stream is being captured.
void watch_launch_begin(const CUpti_CallbackData& data, const LaunchCall& launch, bool capturing);
void watch_launch_end(CUresult result);
void watch_graph_launch();
/// Takes any call as it ends.
void watch_result(CUpti_CallbackId call, CUresult result);
/// The calls by which programs wait for kernels, and so learn of a fault.
std::span<const CUpti_CallbackId> waiting_calls();

}  // namespace warpstop::intercept
