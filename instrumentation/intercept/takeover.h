#pragma once

#include "instrumentation/intercept/gate.h"
#include "instrumentation/intercept/graphs.h"
#include "instrumentation/intercept/launch_call.h"
#include "instrumentation/intercept/stand_ins.h"
#include "instrumentation/intercept/stream_claims.h"

namespace warpstop::intercept {

/// Hands the launches that the listener wants over to it, and has the driver launch a stand-in.
///
/// The program's thread waits meanwhile, so everything that it does next comes after the launch. A launch that runs for
/// long may be waiting for that very thread, which is then let go, as far as the gate allows.
class Takeover {
 public:
  Takeover(Listener& listener, Modules& modules, Graphs& graphs)
      : gate(listener), listener_(listener), modules_(modules), graphs_(graphs) {}

  Gate gate;
  StreamClaims claims;
  StandIns stand_ins;

  /// Each takes a call of the program as it begins.
  void on_launch(CUpti_CallbackId call, const CUpti_CallbackData& data, const LaunchCall& given);
  void on_graph_launch(CUpti_CallbackId call, const CUpti_CallbackData& data);

 private:
  struct Job;
  /// A graph's step, with its kernel if it is one.
  using Node = std::pair<const Graph::Step*, std::shared_ptr<const Function>>;

  bool wants(const std::shared_ptr<const Function>& function);
  void claim(CUpti_CallbackId call, const CUpti_CallbackData& data, CUstream stream, bool exclusive);
  void check_graph(const Graph& graph, std::span<const Node> nodes, CUcontext context) const;
  void run_nodes(std::span<const Node> nodes, CUcontext context, CUstream stream);
  bool debug_node(const Graph::Kernel& kernel, const Function& function, CUcontext context);
  bool perform(const std::shared_ptr<Job>& job);
  bool wait_or_let_go(const std::shared_ptr<Job>& job);
  void work(Job& job);
  void watch(Job& job);
  void check_alone();

  Listener& listener_;
  Modules& modules_;
  Graphs& graphs_;
};

}  // namespace warpstop::intercept
