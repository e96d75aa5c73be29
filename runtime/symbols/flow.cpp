#include "runtime/symbols/flow.h"

#include <algorithm>
#include <set>

namespace warpstop::symbols {

using Weight = Behaviour::Weight;

bool Flow::Loop::holds_any(std::span<const uint32_t> sorted) const {
  const auto found = std::ranges::lower_bound(sorted, first);
  return found != sorted.end() && *found <= last;
}

Flow::Flow(const cubin::Cubin& cubin, uint32_t section)
    : nodes_(cubin.sections()[section].data.size() / kInstructionSize) {
  ByteReader code(cubin.sections()[section].data, "code");
  for (uint32_t number = 0; number < nodes_.size(); ++number) {
    code_.push_back(code.read<sass::Instruction>());
    Node& node = nodes_[number];
    node.behaviour = behaviour_at(cubin, {section, number * kInstructionSize});
    if (node.behaviour.is_indirect_branch) add_table_targets(cubin, section, number);
    if (node.behaviour.falls_through) node.successors.push_back(number + 1);
    if (node.behaviour.target) node.successors.push_back(*node.behaviour.target / kInstructionSize);
    std::erase_if(node.successors, [&](uint32_t next) { return next >= nodes_.size(); });
  }

  std::vector<uint32_t> entries{0};
  for (const cubin::Symbol& symbol : cubin.symbols()) {
    if (symbol.is_function() && symbol.section() == section)
      entries.push_back(symbol.address().offset / kInstructionSize);
  }
  mark_reachable(std::move(entries));
  find_loops();
}

/// Without a table, it may go to any instruction that nothing falls into.
void Flow::add_table_targets(const cubin::Cubin& cubin, uint32_t section, uint32_t number) {
  std::vector<uint32_t>& targets = nodes_[number].successors;
  const std::string_view function = cubin.sections()[section].name.substr(std::string_view(".text").size());
  for (const cubin::Attribute& attribute : cubin.attributes(std::string(".nv.info").append(function))) {
    if (attribute.id != cubin::AttributeId::kIndirectBranchTargets) continue;
    for (ByteReader table(attribute.payload, "jump table"); !table.at_end();) {
      const bool is_own = table.read<uint32_t>() == number * kInstructionSize;
      table.read<uint32_t>();
      for (auto count = table.read<uint32_t>(); count > 0; --count) {
        const auto target = table.read<uint32_t>();
        if (is_own) targets.push_back(target / kInstructionSize);
      }
    }
  }
  if (!targets.empty()) return;
  for (uint32_t next = 1; next < nodes_.size(); ++next) {
    if (!behaviour_at(cubin, {section, (next - 1) * kInstructionSize}).falls_through) targets.push_back(next);
  }
}

bool Flow::starts_block(uint32_t number) const {
  return number == 0 || predecessors(number) != std::vector{number - 1} || behaviour(number - 1).is_jump;
}

// A loop may have several branches back.
size_t Flow::loops_around(uint32_t number) const {
  std::set<uint32_t> heads;
  for (const Loop& loop : loops_) {
    if (loop.holds_any({&number, 1})) heads.insert(loop.first);
  }
  return heads.size();
}

bool Flow::closes_loop(std::span<const uint32_t> instructions) const {
  return std::ranges::any_of(loops_,
                             [&](const Loop& loop) { return std::ranges::binary_search(instructions, loop.last); });
}

std::vector<bool> Flow::may_precede(uint32_t number) const {
  std::vector<bool> precedes(size());
  for (std::vector<uint32_t> pending = predecessors(number); !pending.empty();) {
    const uint32_t next = pending.back();
    pending.pop_back();
    if (!precedes[next]) pending.insert(pending.end(), predecessors(next).begin(), predecessors(next).end());
    precedes[next] = true;
  }
  return precedes;
}

void Flow::mark_reachable(std::vector<uint32_t> entries) {
  while (!entries.empty()) {
    const uint32_t number = entries.back();
    entries.pop_back();
    if (number >= nodes_.size() || nodes_[number].reachable) continue;
    nodes_[number].reachable = true;
    for (const uint32_t next : nodes_[number].successors) {
      nodes_[next].predecessors.push_back(number);
      entries.push_back(next);
    }
  }
}

// Not every branch backwards closes a loop: rare paths are placed last, and jump back to where they left.
void Flow::find_loops() {
  for (uint32_t first = 0; first < nodes_.size(); ++first) {
    for (const uint32_t last : predecessors(first)) {
      if (last >= first && leading_to({&last, 1}, first)[0]) loops_.push_back({first, last});
    }
  }
}

/// For each instruction from `from` to the last goal, whether it is a goal or a path forwards from it meets one.
std::vector<bool> Flow::leading_to(std::span<const uint32_t> goals, uint32_t from) const {
  std::vector<bool> leads(goals.back() - from + 1);
  for (const uint32_t goal : goals) leads[goal - from] = true;
  for (uint32_t number = goals.back(); number-- > from;) {
    for (const uint32_t next : nodes_[number].successors) {
      if (next > number && next <= goals.back() && leads[next - from]) leads[number - from] = true;
    }
  }
  return leads;
}

/// For each instruction from the first origin to `last`, whether a path forwards from an origin meets it.
std::vector<bool> Flow::following(std::span<const uint32_t> origins, uint32_t last) const {
  const uint32_t from = origins[0];
  std::vector<bool> follows(last - from + 1);
  for (const uint32_t origin : origins) follows[origin - from] = true;
  for (uint32_t number = from; number < last; ++number) {
    for (const uint32_t next : nodes_[number].successors) {
      if (next > number && next <= last && follows[number - from]) follows[next - from] = true;
    }
  }
  return follows;
}

/// The optimizer lifts a line's constants and address arithmetic above the tests, loops and barriers that come before
/// it, and computes them again for later lines. A stop there would be at the wrong time, or in the wrong threads.
std::vector<uint32_t> Flow::without_strays(std::span<const uint32_t> instructions) const {
  Weight heaviest = Weight::kSetUp;
  for (const uint32_t number : instructions) heaviest = std::max(heaviest, behaviour(number).weight);
  std::vector<uint32_t> anchors;
  for (const uint32_t number : instructions) {
    if (behaviour(number).weight == heaviest) anchors.push_back(number);
  }
  const std::vector<bool> leads = leading_to(anchors, instructions[0]);
  const std::vector<bool> follows = following(anchors, instructions.back());
  const auto is_stray = [&](uint32_t number) {
    if (behaviour(number).weight == heaviest) return false;
    if (behaviour(number).weight == Weight::kSetUp) return true;
    if (number > anchors[0] && follows[number - anchors[0]]) return true;
    const auto repeats_alone = [&](const Loop& loop) {
      return loop.holds_any({&number, 1}) && !loop.holds_any(anchors);
    };
    return number < anchors.back() && leads[number - instructions[0]] && std::ranges::none_of(loops_, repeats_alone);
  };
  std::vector<uint32_t> kept(instructions.begin(), instructions.end());
  std::erase_if(kept, is_stray);
  return kept;
}

bool Flow::joins_at_the_end(std::span<const uint32_t> instructions, uint32_t number) const {
  uint32_t end = number;
  while (std::ranges::binary_search(instructions, end)) ++end;
  return std::ranges::binary_search(instructions, number - 1) && only_tidies(number, end);
}

/// With `each_trip`, entering, repeating or leaving a loop that holds some of the instructions begins a new pass:
/// peeling and unrolling put copies of a line before, in and after its loop. A loop that they close themselves, as
/// those of an inlined function or a `for` line do, is part of one pass.
std::vector<uint32_t> Flow::first_on_each_path(std::span<const uint32_t> instructions, bool each_trip) const {
  std::vector<Loop> loops;
  for (const Loop& loop : loops_) {
    const bool own = std::ranges::binary_search(instructions, loop.last);
    if (each_trip && !own && loop.holds_any(instructions)) loops.push_back(loop);
  }
  const uint32_t base = instructions[0];
  std::vector<bool> passed(instructions.back() - base + 1);  // on every path to the end of that instruction
  const auto carries_pass = [&](uint32_t from, uint32_t to) {
    const auto crossed = [&](const Loop& loop) { return loop.holds_any({&from, 1}) != loop.holds_any({&to, 1}); };
    return from >= base && passed[from - base] && std::ranges::none_of(loops, crossed);
  };

  std::vector<uint32_t> firsts;
  auto next = instructions.begin();
  for (uint32_t number = base; number <= instructions.back(); ++number) {
    bool entered = false, on_all_paths = true;
    for (const uint32_t from : predecessors(number)) {
      if (from >= number) continue;
      entered = true;
      on_all_paths = on_all_paths && carries_pass(from, number);
    }
    passed[number - base] = entered && on_all_paths;
    if (number != *next) continue;
    if (!passed[number - base] && !joins_at_the_end(instructions, number)) firsts.push_back(number);
    passed[number - base] = true;
    ++next;
  }
  return firsts;
}

/// Those of some instructions, which are in order, that a thread can come to without passing another of them. Numba
/// lays out the end of a line before its middle, so the order of addresses does not show that.
std::vector<uint32_t> Flow::reached_first(std::vector<uint32_t> instructions) const {
  if (instructions.size() < 2) return instructions;
  std::vector<bool> reached(size());
  std::vector<uint32_t> pending;
  for (uint32_t number = 0; number < size(); ++number) {
    if (is_reachable(number) && (number == 0 || predecessors(number).empty())) pending.push_back(number);
  }
  while (!pending.empty()) {
    const uint32_t number = pending.back();
    pending.pop_back();
    if (!reached[number] && !std::ranges::binary_search(instructions, number))
      pending.insert(pending.end(), successors(number).begin(), successors(number).end());
    reached[number] = true;
  }
  std::erase_if(instructions, [&](uint32_t number) { return !reached[number]; });
  return instructions;
}

/// A guarded branch is its line's test, and runs in every thread.
std::optional<Guard> Flow::common_guard(std::span<const uint32_t> instructions) const {
  const std::optional<Guard> guard = behaviour(instructions[0]).guard;
  const auto shares = [&](uint32_t number) { return behaviour(number).guard == guard && !behaviour(number).is_jump; };
  return std::ranges::all_of(instructions, shares) ? guard : std::nullopt;
}

bool Flow::only_tidies(uint32_t first, uint32_t end) const {
  while (first < end && (behaviour(first).weight == Weight::kSetUp || !is_reachable(first))) ++first;
  return first == end;
}

std::vector<Flow::Start> Flow::starts_of(std::vector<uint32_t> instructions, bool optimized) const {
  std::erase_if(instructions, [&](uint32_t number) { return !is_reachable(number); });
  std::vector<Start> starts;
  if (instructions.empty()) return starts;
  if (!optimized) {
    for (const uint32_t number : reached_first(first_on_each_path(instructions, false))) starts.push_back({number});
    return starts;
  }

  const std::vector<uint32_t> kept = without_strays(instructions);
  const std::vector<uint32_t> firsts = first_on_each_path(kept, true);
  // In `if (x) y = 1;` the test is part of the line, so every thread runs the line.
  const bool tests = std::ranges::any_of(instructions, [&](uint32_t number) { return behaviour(number).compares; });
  for (size_t i = 0; i < firsts.size(); ++i) {
    const auto begin = std::ranges::lower_bound(kept, firsts[i]);
    const auto end = i + 1 < firsts.size() ? std::ranges::lower_bound(kept, firsts[i + 1]) : kept.end();
    Start start{firsts[i], tests ? std::nullopt : common_guard({begin, end}), {begin, end}};
    // What the line computes just before its start was not hoisted after all.
    const auto leads_in = [&](uint32_t before) {
      return std::ranges::binary_search(instructions, before) && !std::ranges::binary_search(kept, before) &&
             predecessors(before + 1) == std::vector{before} &&
             (!start.guard || behaviour(before).guard == start.guard);
    };
    while (start.number > 0 && leads_in(start.number - 1)) --start.number;
    starts.push_back(start);
  }
  return starts;
}

}  // namespace warpstop::symbols
