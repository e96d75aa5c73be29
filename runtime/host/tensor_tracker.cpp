#include "runtime/host/tensor_tracker.h"

#include <pthread.h>

#include <cstdlib>

#include "support/words.h"

namespace warpstop::host {
namespace {

/// A forked child may free tensors, while a lock is held for a thread that it does not have.
std::atomic<bool> is_forked_child = false;

}  // namespace

TensorTracker::TensorTracker(TensorTable& tensors, Observer observer) : table(tensors), observer_(std::move(observer)) {
  const char* setting = std::getenv(kSwitchVariable);
  is_switched_off_ = setting != nullptr && trim(setting) == "off";
  pthread_atfork(nullptr, nullptr, [] { is_forked_child = true; });
}

bool TensorTracker::is_active() const { return !is_switched_off_ && !is_forked_child && !table.has_given_up(); }

void TensorTracker::allocated(AddressRange tensor, int device) {
  if (table.add(tensor, this_threads_outer_stack())) observer_.allocated(tensor, device);
}

void TensorTracker::freed(uint64_t start) {
  if (!table.is_in_segment(start)) return;
  observer_.freed(start);
  table.remove(start, this_threads_outer_stack());
}

}  // namespace warpstop::host
