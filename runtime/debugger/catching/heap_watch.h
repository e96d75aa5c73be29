#pragma once

#include <functional>
#include <map>
#include <set>

#include "runtime/api/running.h"
#include "runtime/debugger/launches/target.h"

namespace warpstop::debugger {

/// Tells whether a kernel may have called `malloc` unseen. The driver does not say where the device heap is.
class HeapWatch {
 public:
  /// The traps of a launch have been made, with or without those that follow its calls.
  void note_traps(Target& target, bool follow_calls);
  void launch_ended(const Target& target) { under_way_.erase(&target); }

  /// It is slow: it may read every module.
  bool may_have_missed_blocks() const;

  const ModuleTable* modules = nullptr;
  std::function<api::LaunchCounts()> count_launches;
  /// Tells the user that an address was let pass.
  std::function<void()> admit_doubt;

 private:
  std::map<std::string, int64_t, std::less<>> followed_;  ///< how many launches of each kernel
  std::set<const Target*> under_way_;
  bool missed_ = false;
};

}  // namespace warpstop::debugger
