#include "runtime/scheduler/scheduler.h"

#include <boost/context/fiber.hpp>
#include <boost/context/protected_fixedsize_stack.hpp>

#include <future>

#include "runtime/scheduler/stack_switch.h"
#include "support/error.h"
#include "support/exceptions.h"
#include "support/signals.h"

namespace warpstop {
namespace {

/// As much as a thread gets, since the CUDA driver runs on these stacks. Only the pages that are touched cost memory.
constexpr size_t kFiberStackSize = 8 << 20;

/// Keeps a few stacks. Mapping one and touching its pages anew costs more than most tasks do.
class StackPool {
 public:
  static boost::context::stack_context allocate() {
    std::vector<boost::context::stack_context>& stacks = spare().stacks;
    if (stacks.empty()) return source().allocate();
    const boost::context::stack_context stack = stacks.back();
    stacks.pop_back();
    return stack;
  }

  static void deallocate(boost::context::stack_context& stack) {
    std::vector<boost::context::stack_context>& stacks = spare().stacks;
    stacks.size() < stacks.capacity() ? stacks.push_back(stack) : source().deallocate(stack);
  }

 private:
  struct Spare {
    Spare() { stacks.reserve(4); }
    ~Spare() {
      for (boost::context::stack_context& stack : stacks) source().deallocate(stack);
    }
    std::vector<boost::context::stack_context> stacks;
  };

  static boost::context::protected_fixedsize_stack source() { return {kFiberStackSize}; }
  static Spare& spare() {
    thread_local Spare of_this_thread;
    return of_this_thread;
  }
};

std::thread start_deaf_thread(std::function<void()> body) {
  const SignalsBlocked for_the_thread;
  return std::thread(std::move(body));
}

}  // namespace

struct Scheduler::Fiber {
  boost::context::fiber self;  ///< empty while it runs, and once it has ended
  boost::context::fiber loop;
  const std::function<bool()>* condition = nullptr;
  StackBounds stack, loop_stack;
};

Scheduler::Scheduler(std::function<void(std::string_view)> on_failure)
    : on_failure_(std::move(on_failure)), thread_(start_deaf_thread([this] { loop(); })) {}

Scheduler::~Scheduler() {
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
    wake_.notify_one();
  }
  thread_.join();
}

void Scheduler::post(Task task) {
  const std::lock_guard lock(mutex_);
  posted_.push_back(std::move(task));
  wake_.notify_one();
}

void Scheduler::call(const Task& task) {
  if (std::this_thread::get_id() == thread_.get_id()) return run_guarded(task);
  const auto ended = std::make_shared<std::promise<void>>();
  const std::future<void> end = ended->get_future();
  post([this, &task, ended] {
    run_guarded(task);
    ended->set_value();
  });
  end.wait();
}

void Scheduler::wait_until(const std::function<bool()>& condition) {
  if (!condition()) suspend(&condition);
}

void Scheduler::yield() { suspend(nullptr); }

void Scheduler::suspend(const std::function<bool()>* condition) {
  if (current_ == nullptr) throw Error("the host is out of memory: there is no room for a task's stack");
  Fiber& fiber = *current_;
  fiber.condition = condition;
  void* own = nullptr;
  note_leaving(&own, fiber.loop_stack);
  fiber.loop = std::move(fiber.loop).resume();
  note_arrival(own);
}

void Scheduler::loop() {
  for (bool busy = false;; busy = resume_ready_fibers()) {
    std::vector<Task> tasks;
    {
      std::unique_lock lock(mutex_);
      wake_.wait(lock, [&] { return busy || !posted_.empty() || (closing_ && fibers_.empty()); });
      if (closing_ && posted_.empty() && fibers_.empty()) return;
      tasks.swap(posted_);
    }
    for (Task& task : tasks) start(std::move(task));
  }
}

void Scheduler::start(Task task) {
  std::list<std::unique_ptr<Fiber>> entry;  // made first, so that nothing is allocated once the task has begun
  Fiber* fiber = nullptr;
  try {
    fiber = entry.emplace_back(std::make_unique<Fiber>()).get();
    const boost::context::stack_context stack = StackPool::allocate();
    fiber->stack = {static_cast<const char*>(stack.sp) - stack.size, stack.size};
    note_fresh_stack(fiber->stack);
    const auto body = [this, &own = *fiber, &task](boost::context::fiber&& loop) {
      own.loop_stack = note_arrival(nullptr);
      own.loop = std::move(loop);
      run_guarded(Task(std::move(task)));
      note_leaving(nullptr, own.loop_stack);
      return std::move(own.loop);
    };
    fiber->self = {std::allocator_arg, boost::context::preallocated(stack.sp, stack.size, stack), StackPool(), body};
  } catch (const std::bad_alloc&) {
  }
  // With no memory for a stack the task still runs, so that nobody waits for it in vain. It fails if it has to wait.
  if (fiber == nullptr || !fiber->self) return run_guarded(task);
  resume(*fiber);
  if (fiber->self) fibers_.splice(fibers_.end(), entry);
}

void Scheduler::resume(Fiber& fiber) {
  current_ = &fiber;
  void* own = nullptr;
  note_leaving(&own, fiber.stack);
  fiber.self = std::move(fiber.self).resume();
  note_arrival(own);
  if (!fiber.self) note_finished_stack(fiber.stack);
  current_ = nullptr;
}

bool Scheduler::resume_ready_fibers() {
  bool any = false;
  for (const auto& fiber : fibers_) {
    if (fiber->condition != nullptr && !(*fiber->condition)()) continue;
    resume(*fiber);
    any = true;
  }
  fibers_.remove_if([](const auto& fiber) { return !fiber->self; });
  return any;
}

void Scheduler::run_guarded(const Task& task) {
  try {
    task();
  } catch (const std::exception& failure) {
    try {
      on_failure_(message_of(failure));
    } catch (const std::bad_alloc&) {  // better untold than that the program aborts
    }
  }
}

}  // namespace warpstop
