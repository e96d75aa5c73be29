#include "runtime/symbols/unwind.h"

#include <algorithm>

#include "runtime/symbols/behaviour.h"
#include "runtime/symbols/call_frames.h"
#include "support/error.h"

namespace warpstop::symbols {
namespace {

using Home = RegisterHome::Kind;
using FrameRule = CallFrameRules::Rule;

/// Walks from a thread's innermost real frame to its kernel.
class Unwinder {
 public:
  Unwinder(const Symbols& symbols, const state::Stop& stop, ThreadId thread, CodeAddress pc)
      : symbols_(symbols), stop_(stop), thread_(thread), pc_(pc), place_(pc) {}

  void add_frames(std::vector<Frame>& frames) const {
    const std::vector<SourceFrame> sources = symbols_.frames_at(place_);
    const std::optional<uint32_t> frame_address = entry_stack_pointer();
    for (unsigned level = 0; level < sources.size(); ++level) {
      frames.push_back({pc_, {place_, level}, sources[level], level + 1 < sources.size(), frame_address, registers_});
    }
  }

  bool in_kernel() const {
    const cubin::Symbol* function = symbols_.cubin().function_at(place_);
    return function != nullptr && function->is_kernel();
  }

  /// Throws an Error that says why the caller cannot be found.
  void move_to_caller() {
    const CallFrameRules* rules = symbols_.call_frames().rules_at(place_);
    const std::optional<uint32_t> frame_address = cfa();
    if (rules == nullptr || !rules->return_register || !frame_address) {
      throw Error("{} has no call frame information", symbols_.describe(place_));
    }
    const std::optional<uint32_t> stack_pointer = entry_stack_pointer();
    if (!stack_pointer) throw Error("{} has realigned the stack, and never returns", symbols_.describe(place_));
    FrameRegisters caller{false};
    for (const auto& [number, rule] : rules->registers) {
      const RegisterHome home = caller_home(number, rule, *frame_address);
      if (home.kind != Home::kLost) caller.homes[number] = home;
      if (rule.kind != FrameRule::Kind::kUndefined) moved_[number] = home;
    }
    caller.homes[1] = {Home::kComputed, *stack_pointer};

    const CodeAddress return_address = read_return_address(*rules->return_register);
    if (std::ranges::find(visited_, std::pair(return_address, *frame_address)) != visited_.end()) {
      throw Error("the previous frame is the same as this one (is the stack corrupt?)");
    }
    if (!visited_.empty() && visited_.back().second != *frame_address) visited_.clear();
    visited_.emplace_back(return_address, *frame_address);
    pc_ = return_address;
    place_ = return_address + -int64_t{kInstructionSize};
    registers_ = std::move(caller);
  }

 private:
  std::optional<uint32_t> cfa() const {
    // At a kernel's first instruction R1 is not set yet.
    if (in_kernel()) return stop_.windows.stack_top;
    const CallFrameRules* rules = symbols_.call_frames().rules_at(place_);
    if (rules == nullptr) return std::nullopt;
    const std::optional<uint32_t> base = registers_.read(stop_, thread_, rules->cfa_register);
    return base ? std::optional(static_cast<uint32_t>(*base + rules->cfa_offset)) : std::nullopt;
  }

  std::optional<uint32_t> entry_stack_pointer() const {
    const std::optional<uint32_t> frame_address = cfa();
    const SavedRegister* kept = in_kernel() || !frame_address ? nullptr : symbols_.kept_stack_pointer(place_);
    if (kept == nullptr) return frame_address;
    const bool in_register = kept->kind == FrameRule::Kind::kInRegister;
    RegisterHome home = caller_home(0, *kept, *frame_address);
    if (in_register && home.kind == Home::kLost) home = assumed_home(kept->number);
    return FrameRegisters{false, {{0, home}}}.read(stop_, thread_, 0);
  }

  /// Where a register is if no callee has touched it without saying so. Optimized code relies on that for the return
  /// address, which it keeps in any register that its callees happen to leave alone.
  RegisterHome assumed_home(uint32_t number) const {
    const auto found = moved_.find(number);
    return found == moved_.end() || found->second.kind == Home::kLost ? RegisterHome{Home::kRegister, number}
                                                                      : found->second;
  }

  RegisterHome caller_home(uint32_t number, const FrameRule& rule, uint32_t frame_address) const {
    switch (rule.kind) {
      case FrameRule::Kind::kUndefined: return {};
      case FrameRule::Kind::kSame: return registers_.home(number);
      case FrameRule::Kind::kInRegister: return registers_.home(rule.number);
      case FrameRule::Kind::kAtCfa: return saved_at(number, frame_address + rule.offset);
      case FrameRule::Kind::kAtRegister: {
        const std::optional<uint32_t> base = registers_.read(stop_, thread_, rule.number);
        return base ? saved_at(number, *base + rule.offset) : RegisterHome{};
      }
    }
    return {};
  }

  /// Rules outlive the popping of the frame, which comes after its registers have been loaded again.
  RegisterHome saved_at(uint32_t number, int64_t address) const {
    const bool popped = address < registers_.read(stop_, thread_, 1).value_or(0);
    return popped ? registers_.home(number) : RegisterHome{Home::kLocal, static_cast<uint32_t>(address)};
  }

  CodeAddress read_return_address(uint32_t number) const {
    const FrameRegisters assumed{false, {{number, assumed_home(number)}}};
    const std::optional<uint32_t> value = assumed.read(stop_, thread_, number);
    if (!value) throw Error("the return address of {} was not saved", symbols_.describe(place_));
    const std::optional<CodeAddress> address = stop_.return_address(*value);
    if (!address || address->offset == 0 || address->offset % kInstructionSize != 0 ||
        !behaviour_at(symbols_.cubin(), *address + -int64_t{kInstructionSize}).is_call) {
      throw Error("the return address {:#x} follows no call (is the stack corrupt?)", *value);
    }
    return *address;
  }

  const Symbols& symbols_;
  const state::Stop& stop_;
  ThreadId thread_;
  CodeAddress pc_, place_;
  FrameRegisters registers_;
  std::map<uint32_t, RegisterHome> moved_;
  std::vector<std::pair<CodeAddress, uint32_t>> visited_;  ///< the latest frames that share one CFA
};

}  // namespace

Backtrace unwind(const Symbols& symbols, const state::Stop& stop, ThreadId thread, size_t most) {
  const state::Thread* saved = stop.find_thread(thread);
  if (saved == nullptr) throw Error("the thread has no frames: it has exited or not started");
  Backtrace backtrace;
  Unwinder unwinder(symbols, stop, thread, saved->pc);
  unwinder.add_frames(backtrace.frames);
  try {
    while (!unwinder.in_kernel()) {
      if (backtrace.frames.size() >= most) throw Error("it is limited to {} frames", most);
      unwinder.move_to_caller();
      unwinder.add_frames(backtrace.frames);
    }
  } catch (const Error& error) {
    backtrace.cut_short = error.what();
  }
  return backtrace;
}

}  // namespace warpstop::symbols
