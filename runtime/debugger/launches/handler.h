#pragma once

#include "runtime/api/checks.h"
#include "runtime/debugger/host.h"

namespace warpstop::debugger {

class Module;
struct Core;
struct QueuedLaunch;

/// What becomes of a program's launches. One handler at a time gets them all.
class LaunchHandler {
 public:
  virtual ~LaunchHandler() = default;

  /// False while classify() can only give kUntouched.
  virtual bool armed() const { return true; }
  /// The answer holds until Reporter::interest_changed.
  virtual device::Disposition classify(Module& module, std::string_view kernel) const = 0;
  /// Runs a launch to its end. False if nothing of it has run.
  virtual bool run(QueuedLaunch& launch, const std::shared_ptr<Module>& module) = 0;
};

std::shared_ptr<LaunchHandler> handler_for(Core& core, const api::Verify& request);
std::shared_ptr<LaunchHandler> handler_for(Core& core, const api::FindRaces& request);
std::shared_ptr<LaunchHandler> handler_for(Core& core, const api::LogLaunches& request);

}  // namespace warpstop::debugger
