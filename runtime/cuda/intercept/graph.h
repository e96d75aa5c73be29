#pragma once

#include <functional>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "runtime/cuda/driver/driver.h"
#include "support/bytes.h"
#include "support/grid.h"

namespace warpstop::intercept {

/// What an executable CUDA graph does, so that its nodes can be run one at a time. The driver cannot be asked: the
/// graph that it was made from may have changed since, or gone.
class Graph {
 public:
  struct Kernel {
    CUfunction function = nullptr;
    LaunchShape shape;
    Bytes parameters;
  };
  /// Puts a copy, a fill, a host function or an event's record or wait in a stream. Empty for a node that does nothing.
  using Operation = std::function<void(CUstream)>;
  using Step = std::variant<Operation, Kernel>;
  /// What a launch leaves allocated, as starts and sizes, and the starts of the allocations of others that it frees.
  struct Memory {
    std::map<uint64_t, uint64_t> allocated;
    std::vector<uint64_t> freed;
  };

  /// What cannot be read or run in steps becomes the obstacle.
  static Graph read(CUgraph graph);

  /// The enabled nodes, those of child graphs too, each after all that it depends on.
  std::vector<const Step*> steps() const;
  /// Why its steps are not all that it does, in words that follow "its CUDA graph". Empty if they are.
  const std::string& obstacle() const { return obstacle_; }
  /// Whether it has conditional nodes, whose bodies the driver does not show.
  bool hides_kernels() const { return hides_kernels_; }
  bool records_events() const { return records_events_; }
  /// Whether it may have kernels that are not among its steps, because something could not be read.
  bool is_incomplete() const { return incomplete_; }
  const Memory& memory() const { return memory_; }
  void obstruct(std::string obstacle);
  /// An obstacle that also makes it incomplete.
  void lose_track(std::string obstacle);

  // Each follows a call that has changed the executable graph. They throw an Error if they cannot.
  void update(Graph newer);
  void change(CUgraphNode handle, const CUgraphNodeParams& parameters);
  void enable(CUgraphNode handle, bool enabled);

 private:
  struct Node {
    CUgraphNode handle = nullptr;  ///< as the program names it in updates
    std::vector<size_t> dependencies;
    Step step;
    std::vector<Graph> child;  ///< at most one
    bool enabled = true;
  };

  void read_nodes(CUgraph graph);
  void read_work(Node& node);
  void read_kernel_node(Node& node);
  void read_memory_node(CUgraphNode node, CUgraphNodeType type);
  void inherit(const Graph& other);
  void add_steps(std::vector<const Step*>& steps) const;
  Node* find(CUgraphNode handle);
  Node& known(CUgraphNode handle);
  bool adopt_identities(const Graph& older);
  bool forget_identities();

  std::vector<Node> nodes_;
  std::string obstacle_;
  Memory memory_;
  bool hides_kernels_ = false, records_events_ = false, incomplete_ = false;
};

}  // namespace warpstop::intercept
