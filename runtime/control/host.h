#pragma once

#include <functional>
#include <memory>

#include "instrumentation/cubin/cubin.h"

namespace warpstop::control {

/// Names a loaded module. Whoever reports modules picks the numbers, below 2^63, and never uses one twice.
using ModuleId = uint64_t;
/// Gives a module's cubin, the same object each time.
using CubinSource = std::function<std::shared_ptr<const cubin::Cubin>()>;

/// The program around the kernels. Its members are called on the control thread, and must not wait for that thread.
class Host {
 public:
  virtual ~Host() = default;

  /// Whether the program has been started and has not ended.
  virtual bool running() = 0;
  /// Starts the program, which is not running, and returns at once. Throws an Error if it cannot.
  virtual void run() = 0;
  /// Ends the program. Called after the result of `kill` has been delivered. If it returns, the launch being debugged
  /// is given up: debug() returns true with the kernel unfinished.
  virtual void kill() = 0;
  /// Called after the result of `detach` has been delivered. The breakpoints are gone and a stopped launch has resumed.
  virtual void detach() = 0;
};

}  // namespace warpstop::control
