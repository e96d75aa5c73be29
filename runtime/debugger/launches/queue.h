#pragma once

#include <chrono>
#include <list>

#include "runtime/debugger/launches/handler.h"
#include "runtime/scheduler/scheduler.h"

namespace warpstop::debugger {

/// A launch from when the program hands it over until it has ended.
struct QueuedLaunch {
  const LaunchRequest& request;
  uint64_t ticket = 0;  ///< in order of arrival
  std::chrono::steady_clock::time_point running_since;
  bool on_device = false;

  const device::Device* device() const { return request.launch.device.get(); }
};

/// The launches of one device take turns. Those of different devices run and stop independently.
class LaunchQueue {
 public:
  explicit LaunchQueue(Scheduler& scheduler) : scheduler_(scheduler) {}

  /// Does an action when it is the launch's turn, unless the launch has been abandoned by then.
  void in_turn(const LaunchRequest& request, const std::function<void(QueuedLaunch&)>& action);
  bool has_turn(const QueuedLaunch& launch) const;
  /// A launch that runs on and on may be waiting for one that waits for its turn. So it leaves the device for a while.
  bool overstays(const QueuedLaunch& launch) const;
  void go_to_back(QueuedLaunch& launch);

  /// Waits until a device's launches have left it. No launch runs again until each call has been followed by resume().
  void suspend(const device::Device& device);
  void resume() { --suspensions_; }
  bool suspended() const { return suspensions_ > 0; }

  /// Gives up all launches, present and future, until accept_new_launches().
  void abandon() { abandoned_before_ = UINT64_MAX; }
  void accept_new_launches() { abandoned_before_ = std::min(abandoned_before_, tickets_); }
  bool abandoned(const QueuedLaunch& launch) const { return launch.ticket < abandoned_before_; }

 private:
  void wait_for_turn(QueuedLaunch& launch);

  Scheduler& scheduler_;
  std::list<QueuedLaunch*> launches_;  ///< the first for each device has its turn
  uint64_t tickets_ = 0, abandoned_before_ = 0;
  unsigned suspensions_ = 0;
};

}  // namespace warpstop::debugger
