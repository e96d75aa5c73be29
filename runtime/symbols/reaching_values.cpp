#include "runtime/symbols/reaching_values.h"

#include <dwarf.h>
#include <fmt/core.h>

#include <algorithm>
#include <set>

namespace warpstop::symbols {

using Assignment = SourceOutline::Assignment;

ReachingValues::ReachingValues(SourceMap& map, const Die& variable, Scope scope, std::optional<size_t> ordinal,
                               std::vector<Assignment> assignments)
    : map_(map), section_(scope.address.section), flow_(map.flow(section_)), ptx_(map.ptx().code(section_)) {
  const std::vector<Level>& levels = map.run_at(scope.address).levels;
  depth_ = levels.size() - std::min<size_t>(scope.inline_level, levels.size() - 1);
  frame_ = levels[levels.size() - depth_];

  std::vector<Die::LocationEntry> entries = variable.location_entries(section_);
  if (variable.has(DW_AT_const_value)) entries = {{0, UINT32_MAX, {}}};
  std::vector<uint32_t> listed;
  listed.reserve(entries.size());
  for (const Die::LocationEntry& entry : entries) listed.push_back(location_of(entry.expression));
  add_definitions(entries, listed);
  add_entries(entries, listed);
  compare_with(std::move(assignments), ordinal);
}

uint32_t ReachingValues::location_of(Expression expression) {
  const auto same_operation = [](const Dwarf_Op& a, const Dwarf_Op& b) {
    return a.atom == b.atom && a.number == b.number && a.number2 == b.number2;
  };
  const auto is_same = [&](Expression known) { return std::ranges::equal(known, expression, same_operation); };
  const auto index = static_cast<uint32_t>(std::ranges::find_if(locations_, is_same) - locations_.begin());
  if (index < locations_.size()) return index;
  locations_.push_back(expression);
  if (!expression.empty() && (expression[0].atom == DW_OP_regx || expression[0].atom == DW_OP_bregx))
    by_register_.emplace(ptx_register_name(expression[0].number), index);
  return index;
}

uint32_t ReachingValues::location_of_register(std::string_view name) const {
  const auto found = by_register_.find(name);
  return found == by_register_.end() ? kNowhere : found->second;
}

/// Writing the register that is listed next is an assignment too: two entries in a row for one register become one.
void ReachingValues::add_definitions(const std::vector<Die::LocationEntry>& entries,
                                     const std::vector<uint32_t>& locations) {
  const auto is_listed = [&](uint32_t location, uint32_t offset) {
    for (size_t i = 0; i < entries.size(); ++i) {
      const uint32_t begin = entries[i].begin, end = entries[i].end;
      if (locations[i] == location && (begin == offset || (begin < offset && offset < end))) return true;
    }
    return false;
  };
  for (const auto& [name, location] : by_register_) {
    const bool carries = map_.ptx().carries_into_join(section_, name);
    for (auto [at, end] = map_.ptx().definitions(section_).equal_range(name); at != end; ++at) {
      const auto& [line, first, next] = at->second;
      if (first < next) steps_.emplace(2 * first + 1, Step{Step::Kind::kOverwrite, location});
      const Slot slot = first < next ? 2 * next - 1 : 2 * next;
      const uint32_t copied = location_of_register(ptx_.statement(line).copied().value_or(""));
      const bool assigns = !carries && is_listed(location, next * kInstructionSize);
      steps_.emplace(slot, Step{assigns ? Step::Kind::kAssign : Step::Kind::kOverwrite, location, copied, false, line});
    }
  }
}

/// A block begins by copying in the values that reach it, and the record of that may come late: even after the next
/// assignment's. This puts such a record back, and tells whether it was one.
bool ReachingValues::move_to_join(Slot slot, uint32_t location) {
  uint32_t first = std::min<uint32_t>(slot / 2, flow_.size() - 1);
  while (!flow_.starts_block(first)) --first;
  for (auto at = steps_.lower_bound(2 * first); at != steps_.end() && at->first <= slot; ++at) {
    Step& step = at->second;
    if (step.location != location || step.copied == kNowhere) continue;
    step.kind = Step::Kind::kAssign;
    return true;
  }
  return false;
}

void ReachingValues::add_entries(const std::vector<Die::LocationEntry>& entries,
                                 const std::vector<uint32_t>& locations) {
  std::vector<bool> carriers(locations_.size());
  for (const auto& [name, location] : by_register_) carriers[location] = map_.ptx().carries_into_join(section_, name);
  for (size_t i = 0; i < entries.size(); ++i) {
    if (carriers[locations[i]]) continue;
    const Slot slot = entries[i].begin / kInstructionSize * 2;
    const auto assigns_it = [&](const auto& step) {
      return step.second.kind == Step::Kind::kAssign && step.second.location == locations[i];
    };
    const auto from = steps_.lower_bound(std::max(slot, 1U) - 1);
    const auto to = entries[i].begins_exactly ? steps_.upper_bound(slot) : steps_.end();
    const bool follows_another = i > 0 && entries[i].begins_exactly && entries[i - 1].begin == entries[i].begin;
    if ((follows_another || std::none_of(from, to, assigns_it)) && !move_to_join(slot, locations[i])) {
      // With no known place, a later entry only ends the one before.
      steps_.emplace(slot, Step{Step::Kind::kAssign, i == 0 || entries[i].begins_exactly ? locations[i] : kNowhere});
    }

    // Where the list has a gap, the compiler gave up. That may have been for several assignments, so it holds for all
    // of it.
    const uint32_t end = entries[i].end / kInstructionSize;
    const size_t next = i + 1 < entries.size() ? entries[i + 1].begin / kInstructionSize : flow_.size();
    for (uint32_t number = end; number < std::min(next, flow_.size()); ++number) {
      if (number == end || flow_.starts_block(number)) steps_.emplace(2 * number, Step{});
    }
  }
}

/// The line of the variable's own frame; 0 in code that is not that frame's.
uint32_t ReachingValues::line_at(uint32_t instruction) const {
  const std::vector<Level>& levels = map_.run_at({section_, instruction * kInstructionSize}).levels;
  if (levels.size() < depth_) return 0;
  const Level& level = levels[levels.size() - depth_];
  return level.copy == frame_.copy && level.file == frame_.file ? level.line : 0;
}

/// A step follows the code of its statement. One that begins a block may be any statement's.
uint32_t ReachingValues::line_of(Slot slot) const {
  const uint32_t number = std::min<uint32_t>(slot / 2, flow_.size() - 1);
  if (slot % 2 == 1) return line_at(number);
  return flow_.starts_block(number) ? 0 : line_at(number - 1);
}

bool ReachingValues::has_code(LineSpan lines) const {
  return std::ranges::any_of(map_.runs(section_), [&](const Run& run) {
    const uint32_t line = line_at(run.begin / kInstructionSize);
    return line != 0 && lines.contains(line) && !map_.only_fills(section_, run);
  });
}

void ReachingValues::add_unrecorded(const Assignment& assignment) {
  const auto [first, last] = assignment.statement;
  if (has_code(assignment.statement)) return unrecorded_.push_back({assignment.statement, {1, 0}});
  // A condition with no code was decided by the compiler, which then left the statement out.
  if (!std::ranges::all_of(assignment.conditions, [&](LineSpan lines) { return has_code(lines); })) return;
  // Its neighbours in the innermost block that has code tell when a thread passes it.
  for (const LineSpan& block : assignment.blocks) {
    if (has_code(block)) return unrecorded_.push_back({{block.first, first - 1}, {last + 1, block.last}});
  }
}

/// Whether a step may be that of a parameter's first value, and not of an assignment that was moved up.
bool ReachingValues::is_passed_in(Slot slot, const Step& step, size_t ordinal) const {
  const CodeAddress address{section_, slot / 2 * kInstructionSize};
  if (depth_ > 1) return unrecorded_.empty();
  if (address > map_.body_start(address)) return false;
  const PtxStatement statement = ptx_.statement(step.ptx_line);
  const auto is_own = [&](std::string_view input) { return input.ends_with(fmt::format("_param_{}", ordinal)); };
  return unrecorded_.empty() || slot == 0 || std::ranges::any_of(statement.inputs, is_own);
}

/// Whether a step is the record of an assignment, and not one that only has its line: that of the old value being
/// read at a join, or converted for the statement's use.
bool ReachingValues::is_made_by(const Assignment& assignment, Slot slot, const Step& step) const {
  if (step.kind != Step::Kind::kAssign || step.location == kNowhere || step.copied != kNowhere) return false;
  if (assignment.is_swap || !assignment.statement.contains(line_of(slot))) return false;
  const uint32_t next = (slot + 1) / 2;
  // After the moves of a join, the statement must have had code of its own before them, and have it around the record.
  for (uint32_t own : {next - 1, std::min<uint32_t>(slot / 2, flow_.size() - 1)}) {
    while (own > 0 && map_.is_filler(section_, own)) --own;
    if (map_.is_filler(section_, next - 1) && !assignment.statement.contains(line_at(own))) return false;
  }
  return !assignment.comes_last || !computes_more(assignment.statement, next);
}

/// Whether a statement goes on to compute something from an instruction on, in any of its branches. That may be in the
/// PTX alone: ptxas removes what is never used, and then the record of the new value too.
bool ReachingValues::computes_more(LineSpan statement, uint32_t from) const {
  uint32_t end = from;
  while (end < flow_.size() && statement.contains(line_at(end))) ++end;
  if (from == 0 || end == flow_.size()) return false;
  for (uint32_t line = ptx_.lines[from - 1] + 1; line < ptx_.lines[end]; ++line) {
    const PtxStatement one = ptx_.statement(line);
    if (!one.results.empty() && !one.is("mov") && !one.is("cvt")) return true;
  }
  return false;
}

void ReachingValues::compare_with(std::vector<Assignment> assignments, std::optional<size_t> ordinal) {
  // A variable that has only ever one value has it wherever its record is.
  if (std::ranges::all_of(assignments, [](const Assignment& one) { return one.declares || one.is_possible; })) return;
  for (const Assignment& assignment : assignments) {
    const auto records_it = [&](const auto& step) { return is_made_by(assignment, step.first, step.second); };
    if (!assignment.is_possible && std::ranges::none_of(steps_, records_it)) add_unrecorded(assignment);
  }
  if (!unrecorded_.empty()) std::erase_if(assignments, [](const Assignment& one) { return one.is_possible; });

  for (auto& entry : steps_) {
    Step& step = entry.second;
    if (step.kind != Step::Kind::kAssign || (ordinal && is_passed_in(entry.first, step, *ordinal))) continue;
    // A record that was moved up follows no write of its own, and may land on a line that assigns the variable too.
    const auto makes_it = [&](const Assignment& one) { return is_made_by(one, entry.first, step); };
    if ((step.ptx_line != 0 || unrecorded_.empty()) && std::ranges::any_of(assignments, makes_it)) continue;
    // The moves at the end of a branch and at a join are the compiler's own, and carry the value on.
    step.doubted = !unrecorded_.empty() || (step.ptx_line != 0 && !ptx_.statement(step.ptx_line).is("mov"));
    // An entry that follows no write may only say again where the value is.
    if (step.doubted && step.ptx_line == 0) step.copied = step.location;
  }
}

bool ReachingValues::passes_unrecorded(uint32_t from, uint32_t to) const {
  if (unrecorded_.empty()) return false;
  const uint32_t left = line_at(from), entered = line_at(to);
  return std::ranges::any_of(unrecorded_, [&](const Unrecorded& one) {
    return (one.before.contains(left) && !one.before.contains(entered)) ||
           (one.after.contains(entered) && !one.after.contains(left));
  });
}

// Walks backwards along every path. A goal is a location that must hold the value at the end of a slot.
ReachingValues::Verdict ReachingValues::judge(uint32_t location, uint32_t instruction) const {
  std::vector<std::pair<Slot, uint32_t>> goals{{2 * instruction, location}};
  std::map<uint32_t, std::vector<bool>> seen;
  while (!goals.empty()) {
    const auto [slot, wanted] = goals.back();
    goals.pop_back();
    auto visited = seen.try_emplace(wanted, 2 * flow_.size()).first->second[slot];
    if (visited) continue;
    visited = true;

    std::set<uint32_t> needed{wanted};
    for (auto [first, at] = steps_.equal_range(slot); at != first && !needed.empty();) {
      if (const Verdict verdict = undo((--at)->second, needed); verdict != Verdict::kHolds) return verdict;
    }
    for (const uint32_t earlier : needed) {
      if (slot % 2 == 1) {
        goals.emplace_back(slot - 1, earlier);
        continue;
      }
      if (slot == 0) return Verdict::kDoesNotHold;
      for (const uint32_t from : flow_.predecessors(slot / 2)) {
        if (passes_unrecorded(from, slot / 2)) return Verdict::kUnrecorded;
        goals.emplace_back(2 * from + 1, earlier);
      }
    }
  }
  return flow_.is_reachable(instruction) ? Verdict::kHolds : Verdict::kDoesNotHold;
}

/// Turns the locations that must hold the value after a step into those that must hold it before.
ReachingValues::Verdict ReachingValues::undo(const Step& step, std::set<uint32_t>& needed) {
  const bool written = needed.erase(step.location) != 0;
  if (step.kind == Step::Kind::kOverwrite ? !written : needed.empty() && !step.doubted) return Verdict::kHolds;
  // The variable keeps its value only through a copy of that value.
  if (step.copied == kNowhere) return step.doubted ? Verdict::kUnrecorded : Verdict::kDoesNotHold;
  needed.insert(step.copied);
  return Verdict::kHolds;
}

}  // namespace warpstop::symbols
