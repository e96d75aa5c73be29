#pragma once

#include <span>
#include <vector>

#include "runtime/symbols/behaviour.h"

namespace warpstop::symbols {

/// The paths through a code section. Instructions are known by their number: their offset divided by their size.
class Flow {
 public:
  Flow(const cubin::Cubin& cubin, uint32_t section);

  size_t size() const { return nodes_.size(); }
  std::span<const sass::Instruction> code() const { return code_; }
  const Behaviour& behaviour(uint32_t number) const { return nodes_[number].behaviour; }
  bool is_reachable(uint32_t number) const { return nodes_[number].reachable; }
  const std::vector<uint32_t>& predecessors(uint32_t number) const { return nodes_[number].predecessors; }
  const std::vector<uint32_t>& successors(uint32_t number) const { return nodes_[number].successors; }
  /// Whether threads come to it otherwise than straight from the instruction before.
  bool starts_block(uint32_t number) const;
  bool is_in_loop(uint32_t number) const { return loops_around(number) > 0; }
  size_t loops_around(uint32_t number) const;
  /// Whether one of these instructions, which are in order, is a loop's branch back.
  bool closes_loop(std::span<const uint32_t> instructions) const;
  /// Whether a path forwards leads from one instruction to a later one.
  bool leads_to(uint32_t from, uint32_t to) const { return leading_to({&to, 1}, from)[0]; }
  /// For each instruction, whether a thread that is about to execute `number` may have executed it.
  std::vector<bool> may_precede(uint32_t number) const;

  /// Whether the instructions from `first` up to `end` only move values about and jump on. The compiler gives such
  /// code, at a join or a return, the line before it: threads that arrive there do not run that line.
  bool only_tidies(uint32_t first, uint32_t end) const;

  struct Start {
    uint32_t number = 0;
    std::optional<Guard> guard;
    std::vector<uint32_t>
        anchors;                 ///< in optimized code, the instructions up to the next start that do the line's work
    bool several_trips = false;  ///< see Site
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

  void add_table_targets(const cubin::Cubin& cubin, uint32_t section, uint32_t number);
  void mark_reachable(std::vector<uint32_t> entries);
  void find_loops();
  std::vector<bool> leading_to(std::span<const uint32_t> goals, uint32_t from) const;
  std::vector<bool> following(std::span<const uint32_t> origins, uint32_t last) const;
  std::vector<uint32_t> without_strays(std::span<const uint32_t> instructions) const;
  bool joins_at_the_end(std::span<const uint32_t> instructions, uint32_t number) const;
  std::vector<uint32_t> first_on_each_path(std::span<const uint32_t> instructions, bool each_trip) const;
  std::vector<uint32_t> reached_first(std::vector<uint32_t> instructions) const;
  std::optional<Guard> common_guard(std::span<const uint32_t> instructions) const;

  std::vector<Node> nodes_;
  std::vector<sass::Instruction> code_;
  std::vector<Loop> loops_;
};

}  // namespace warpstop::symbols
