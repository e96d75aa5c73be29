#pragma once

#include <condition_variable>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <string_view>
#include <thread>
#include <vector>

namespace warpstop {

/// One thread on which tasks run as fibers. A task runs undisturbed until it waits or yields, so tasks share state
/// with no locks.
///
/// A task must not wait or yield inside a catch block, or in a destructor: the C++ runtime keeps one list of the
/// exceptions in flight for the whole thread.
class Scheduler {
 public:
  using Task = std::function<void()>;

  /// `on_failure` is told of an exception that a task let out.
  explicit Scheduler(std::function<void(std::string_view)> on_failure);
  /// Waits until every task has ended.
  ~Scheduler();
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;

  /// From any thread. Tasks start in the order of posting.
  void post(Task task);
  /// Posts a task and waits for its end. On the control thread it simply calls it.
  void call(const Task& task);

  /// From a task: lets others run until the condition holds. Only tasks may make it hold.
  void wait_until(const std::function<bool()>& condition);
  /// From a task: lets the others that can run do so.
  void yield();

 private:
  struct Fiber;

  void loop();
  void start(Task task);
  void resume(Fiber& fiber);
  bool resume_ready_fibers();
  void suspend(const std::function<bool()>* condition);
  void run_guarded(const Task& task);

  std::function<void(std::string_view)> on_failure_;
  std::list<std::unique_ptr<Fiber>> fibers_;
  Fiber* current_ = nullptr;

  std::mutex mutex_;  // for the three members below
  std::condition_variable wake_;
  std::vector<Task> posted_;
  bool closing_ = false;

  std::thread thread_;
};

}  // namespace warpstop
