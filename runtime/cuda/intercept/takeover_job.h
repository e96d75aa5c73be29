#pragma once

#include <condition_variable>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>

#include "runtime/cuda/intercept/takeover.h"

namespace warpstop::intercept {

/// A launch, or a graph, on its way through a thread of its own.
struct Takeover::Job {
  Gate::Hold hold;
  std::shared_ptr<CUevent_st> turn;  ///< the end of the earlier work of its stream
  /// Why it must not outlast its call, if it must not. The gate lets the program wait for events, for one.
  const char* holds_thread = nullptr;
  /// True if the launch has run. It calls its argument once that is sure. It may throw only before anything has run.
  std::function<bool(std::function<void()> on_start)> run;

  std::mutex mutex;
  std::condition_variable changed;
  bool begun = false, started = false, ended = false, ran = false;
  std::exception_ptr failure;
  std::optional<Gate::Ticket> ticket;
};

}  // namespace warpstop::intercept
