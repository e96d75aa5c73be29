#pragma once

#include "tools/cli/dap/threads.h"

namespace warpstop::cli::dap {

/// The tree of scopes and values. Each node is an expression in a frame, so the debugger does all the evaluating.
class Variables {
 public:
  Variables(Debuggee& debuggee, Threads& threads) : debuggee_(debuggee), threads_(threads) {}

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
  // NOLINTNEXTLINE(bugprone-exception-escape): moving JSON asserts only that the library's own state is sound.
  struct Node {
    enum class Kind : uint8_t { kLocals, kThread, kRegisters, kValue };

    Kind kind = Kind::kValue;
    int64_t frame = 0;  ///< 0 for the debugger's selected one
    std::string expression;
    Json value;
  };

  int64_t add_node(Node node);
  /// Gives a node, with its frame selected.
  Node enter(const Json& arguments);
  int64_t enter_frame(const Json& arguments);
  static std::string expression_of(const Node& parent, const std::string& name);
  Json variable(int64_t frame, const std::string& expression, const Json& value);
  Json formatted(const Json& arguments, const std::string& expression, Json value);
  Json locals(int64_t frame, const Json& arguments);
  Json parts(const Node& node, const Json& arguments);
  Json pick_thread(const std::string& name, const std::string& value);

  Debuggee& debuggee_;
  Threads& threads_;
  std::map<int64_t, Node> nodes_;
  int64_t last_node_ = 0;
};

}  // namespace warpstop::cli::dap
