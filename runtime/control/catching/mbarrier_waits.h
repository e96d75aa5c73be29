#pragma once

#include <string>
#include <vector>

#include "runtime/control/census.h"
#include "runtime/control/target.h"

namespace warpstop::control {

/// The mbarrier that a thread keeps testing, with what it lacks. Empty if the thread is not known to wait for one.
std::string awaited_mbarrier(Target& target, ThreadId thread);

/// Divides a group into one for each mbarrier that its threads wait for, and one for the threads that wait for none.
std::vector<ThreadGroup> split_by_mbarrier(Target& target, const ThreadGroup& group);

}  // namespace warpstop::control
