#pragma once

#include <condition_variable>
#include <cstdint>
#include <mutex>

namespace warpstop::simulated_cuda {

/// Serves threads in the order in which they came. With a plain mutex, a thread that runs kernels would take it again
/// at once, and no other call would get in.
class FairMutex {
 public:
  void lock() {
    std::unique_lock guard(mutex_);
    turn_changed_.wait(guard, [this, ticket = next_ticket_++] { return serving_ == ticket; });
  }

  void unlock() {
    const std::lock_guard guard(mutex_);
    ++serving_;
    turn_changed_.notify_all();
  }

 private:
  std::mutex mutex_;
  std::condition_variable turn_changed_;
  uint64_t next_ticket_ = 0, serving_ = 0;
};

/// Gives up a held mutex for a while.
class Unlocked {
 public:
  explicit Unlocked(FairMutex& mutex) : mutex_(mutex) { mutex_.unlock(); }
  ~Unlocked() { mutex_.lock(); }
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;

 private:
  FairMutex& mutex_;
};

}  // namespace warpstop::simulated_cuda
