#pragma once

#include <cupti.h>

#include <atomic>
#include <condition_variable>
#include <list>
#include <mutex>
#include <string>
#include <thread>

#include "runtime/cuda/intercept/contexts.h"
#include "runtime/cuda/intercept/intercept.h"

namespace warpstop::intercept {

/// A stream, as one host thread names it.
struct StreamOfThread {
  CUcontext context = nullptr;  ///< never a green one
  CUstream handle = nullptr;
  std::thread::id thread = std::this_thread::get_id();
  bool blocking = true;  ///< it is ordered with the legacy stream

  /// Asks the driver.
  static StreamOfThread of(const Queue& queue);
  bool is_ordered_with(const StreamOfThread& other) const;
};

/// Holds back the program's driver calls while a debugged launch is unfinished and its own call has returned. The
/// driver takes that launch for ended, so every call waits here unless it is known not to depend on it.
///
/// It is for the launches that must run in the program's own context. Holding their streams on the GPU would deadlock,
/// as the driver waits for all streams when a shadow is loaded.
class Gate {
 public:
  struct Hold {
    std::string kernel;
    StreamOfThread stream;
    bool whole_context = false;  ///< other streams wait too
  };
  using Ticket = std::list<Hold>::iterator;

  explicit Gate(Listener& listener) : listener_(listener) {}

  /// The program's exit waits too, so a gate must never be destroyed.
  Ticket close(Hold hold);
  void open(Ticket ticket);

  /// Takes any call of the program as it begins, and returns when it may go on.
  void pass(CUpti_CallbackId call, const CUpti_CallbackData& data);
  /// As pass(), but false if the call is still held after that time, not counting the time of stops.
  bool pass_within(CUpti_CallbackId call, const CUpti_CallbackData& data, std::chrono::milliseconds time);
  /// Waits for the holds that came before this one, and that its stream is ordered with.
  void wait_for_earlier(Ticket ticket);
  bool is_open_for(CUpti_CallbackId call, const CUpti_CallbackData& data);
  /// Takes any call as it ends: a query of a held stream must not say that it is idle.
  static void correct_result(const CUpti_CallbackData& data);

 private:
  void hold_exit();
  void wait_while(const std::function<bool(const Hold&)>& holds_back, const char* call, bool needs_a_word);

  Listener& listener_;
  std::atomic<bool> closed_ = false;
  std::mutex mutex_;
  std::condition_variable opened_;
  std::list<Hold> holds_;
};

}  // namespace warpstop::intercept
