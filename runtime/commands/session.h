#pragma once

#include <typeindex>
#include <unordered_map>

#include "runtime/commands/output.h"
#include "runtime/control/debugger.h"

namespace warpstop::commands {

/// What a command works on. There is one for each Service, shared by its clients, and only the control thread uses it.
class Session {
 public:
  explicit Session(control::Debugger& debugger) : debugger_(debugger) {}

  control::Debugger& debugger() { return debugger_; }
  /// The stopped launch, with its focus and selected frame. Throws an Error that says why if nothing is stopped.
  control::Target& target() { return debugger_.stopped_target(); }
  bool is_stopped() const { return debugger_.is_stopped(); }

  /// The session's one T, made on first use: a group of commands keeps its value history or its paths in one.
  template <typename T>
  T& state() {
    std::shared_ptr<void>& slot = states_[typeid(T)];
    if (!slot) slot = std::make_shared<T>();
    return *static_cast<T*>(slot.get());
  }

 private:
  control::Debugger& debugger_;
  std::unordered_map<std::type_index, std::shared_ptr<void>> states_;
};

}  // namespace warpstop::commands
