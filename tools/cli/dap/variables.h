#pragma once

#include "tools/cli/dap/threads.h"

namespace warpstop::cli::dap {

/// The tree of scopes and values. Each node is an expression in a frame, so the debugger does all the evaluating.
class Variables {
 public:
  Variables(Launch& launch, Threads& threads) : launch_(launch), threads_(threads) {}

  /// Nodes are good for one stop only.
  void forget_stop() { nodes_.clear(); }
  /// Called when the user has moved the focus by editing the "Thread" scope.
  std::function<void()> on_pick;

  // Requests.
  Json scopes(const Json& arguments);
  Json children(const Json& arguments);
  Json evaluate(const Json& arguments);
  Json set_variable(const Json& arguments);
  Json set_expression(const Json& arguments);
  Json data_breakpoint_info(const Json& arguments);

 private:
  struct Node {
    enum class Kind : uint8_t { kLocals, kThread, kRegisters, kValue };

    Kind kind = Kind::kValue;
    api::Scope scope;
    std::string expression;
    api::Value value;
  };

  int64_t add_node(Node node);
  Node node_in(const Json& arguments);
  static std::string expression_of(const Node& parent, const std::string& name);
  Json variable(const api::Scope& scope, const std::string& expression, const api::Value& value);
  Json locals(const api::Scope& scope, api::Format format);
  Json parts(const Node& node, const Json& arguments);
  Json assign(const api::Scope& scope, const std::string& expression, const Json& arguments);
  Json pick_thread(const api::Scope& from, const std::string& name, std::string_view value);

  Launch& launch_;
  Threads& threads_;
  std::map<int64_t, Node> nodes_;
  int64_t last_node_ = 0;
};

}  // namespace warpstop::cli::dap
