#include "runtime/control/target.h"

namespace warpstop::control {

Target::Target(device::Launch launch, std::shared_ptr<Module> module, uint64_t number)
    : execution_(std::move(launch)), module_(std::move(module)), number_(number) {}

void Target::set_focus(ThreadId thread, size_t frame) {
  focus_ = thread;
  stop_frame_ = selected_frame_ = frame;
}

std::optional<ThreadId> Target::nearest_live_thread() {
  std::optional<ThreadId> first;
  for (const auto& [index, block] : stop().blocks) {
    for (ThreadId id{index, 0}; id.thread < block.threads.size(); ++id.thread) {
      if (block.threads[id.thread].status == state::ThreadStatus::kExited) continue;
      if (id >= focus_) return id;
      if (!first) first = id;
    }
  }
  return first;
}

symbols::Backtrace Target::backtrace() { return symbols::unwind(symbols(), stop(), focus_); }

symbols::Frame Target::frame() {
  std::vector<symbols::Frame> frames = symbols::unwind(symbols(), stop(), focus_, selected_frame_ + 1).frames;
  return std::move(frames[std::min(selected_frame_, frames.size() - 1)]);
}

}  // namespace warpstop::control
