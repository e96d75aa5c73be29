#pragma once

#include <span>
#include <vector>

#include "runtime/symbols/behaviour.h"

namespace warpstop::symbols {

/// The paths through a code section. Instructions are known by their number: their offset divided by their size.
class Flow {
 public:
  Flow(const cubin::Cubin& cubin, uint32_t section);

  const Behaviour& behaviour(uint32_t number) const { return nodes_[number].behaviour; }
  bool is_reachable(uint32_t number) const { return nodes_[number].reachable; }
  const std::vector<uint32_t>& predecessors(uint32_t number) const { return nodes_[number].predecessors; }

  /// Whether the instructions from `first` up to `end` only move values about and jump on. The compiler gives such
  /// code, at a join or a return, the line before it: threads that arrive there do not run that line.
  bool only_tidies(uint32_t first, uint32_t end) const;

  struct Start {
    uint32_t number = 0;
    std::optional<Guard> guard;
  };
  /// Where threads come to a line or an inlined call, given its instructions in order: no path runs it without meeting
  /// a start, and as few as possible meet two.
  std::vector<Start> starts_of(std::vector<uint32_t> instructions, bool optimized) const;

 private:
  struct Node {
    Behaviour behaviour;
    std::vector<uint32_t> successors, predecessors;
    bool reachable = false;
  };
  struct Loop {
    uint32_t first = 0, last = 0;

    bool holds_any(std::span<const uint32_t> sorted) const;
  };

  void mark_reachable(std::vector<uint32_t> entries);
  void find_loops();
  std::vector<bool> leading_to(std::span<const uint32_t> goals, uint32_t from) const;
  std::vector<bool> following(std::span<const uint32_t> origins, uint32_t last) const;
  std::vector<uint32_t> without_strays(std::span<const uint32_t> instructions) const;
  bool joins_at_the_end(std::span<const uint32_t> instructions, uint32_t number) const;
  std::vector<uint32_t> first_on_each_path(std::span<const uint32_t> instructions, bool each_trip) const;
  std::optional<Guard> common_guard(std::span<const uint32_t> instructions) const;

  std::vector<Node> nodes_;
  std::vector<Loop> loops_;
};

}  // namespace warpstop::symbols
