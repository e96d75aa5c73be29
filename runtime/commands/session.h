#pragma once

#include <atomic>
#include <functional>
#include <typeindex>
#include <unordered_map>

#include "runtime/commands/output.h"
#include "runtime/control/debugger.h"

namespace warpstop::commands {

/// What a command works on. There is one for each Service, shared by its clients, and only the control thread uses it.
class Session {
 public:
  Session(control::Debugger& debugger, control::Host& host) : debugger_(debugger), host_(host) {}

  control::Debugger& debugger() { return debugger_; }
  /// The stopped launch, with its focus and selected frame. Throws an Error that says why if nothing is stopped.
  control::Target& target() { return debugger_.stopped_target(); }
  bool is_stopped() const { return debugger_.is_stopped(); }
  control::Host& host() { return host_; }

  /// Tells every client at once.
  std::function<void(const Event&)> publish;
  /// What a handler leaves here is done once its result has been delivered.
  std::function<void()> after_result;
  /// Changing it ends the commands that wait for a stop.
  uint64_t waits_ended = 0;
  /// How many `interrupt` commands wait for the control thread. Any thread changes it. A long handler that cannot let
  /// other commands run gives up when it is not 0.
  std::atomic<unsigned> interrupts_waiting = 0;
  /// From Service::program_exited() until the next `run`.
  bool program_exited = false;

  /// The session's one T, made on first use: a group of commands keeps its value history or its paths in one.
  template <typename T>
  T& state() {
    std::shared_ptr<void>& slot = states_[typeid(T)];
    if (!slot) slot = std::make_shared<T>();
    return *static_cast<T*>(slot.get());
  }

 private:
  control::Debugger& debugger_;
  control::Host& host_;
  std::unordered_map<std::type_index, std::shared_ptr<void>> states_;
};

}  // namespace warpstop::commands
