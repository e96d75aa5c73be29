#include "runtime/symbols/realignment.h"

#include <deque>
#include <map>

#include "instrumentation/sass/decode.h"
#include "instrumentation/sass/effects.h"

namespace warpstop::symbols {
namespace {

/// `alloca` rounds R1 down too, but only once the table has moved the CFA to another register.
bool realigns_stack(std::span<const sass::Instruction> code, const CallFrameTable& table,
                    const cubin::Symbol& function) {
  const uint64_t first = function.address().offset / kInstructionSize;
  const uint64_t end = std::min<uint64_t>(first + function.entry.st_size / kInstructionSize, code.size());
  for (uint64_t number = first; number < end; ++number) {
    if (sass::stack_effect(code[number]) != sass::StackEffect::kAligned) continue;
    const CallFrameRules* rules =
        table.rules_at({function.section(), static_cast<uint32_t>(number * kInstructionSize)});
    return rules != nullptr && rules->cfa_register == 1;
  }
  return false;
}

/// The instructions of a shortest path to a return, last first. Empty if there is none.
std::vector<uint32_t> way_out(std::span<const sass::Instruction> code, const Flow& flow, uint32_t start) {
  std::map<uint32_t, uint32_t> came_from{{start, start}};
  for (std::deque<uint32_t> pending{start}; !pending.empty(); pending.pop_front()) {
    if (sass::kind_of(code[pending.front()]) == sass::Kind::kReturn) {
      std::vector<uint32_t> path{pending.front()};
      while (path.back() != start) path.push_back(came_from.at(path.back()));
      return path;
    }
    for (const uint32_t next : flow.successors(pending.front())) {
      if (came_from.emplace(next, pending.front()).second) pending.push_back(next);
    }
  }
  return {};
}

/// Where the value that is at `place` after an instruction was before it.
SavedRegister before_instruction(SavedRegister place, sass::Instruction instruction, const CallFrameRules& rules) {
  using Kind = sass::Copy::Kind;
  const std::optional<sass::Copy> copy = sass::copy_of(instruction);
  const bool in_frame = copy && copy->kind != Kind::kMove && copy->other.number == rules.cfa_register;
  const int64_t slot = copy ? copy->offset - rules.cfa_offset : 0;
  if (place.kind == SavedRegister::Kind::kAtCfa) {
    const auto word = static_cast<uint64_t>(place.offset - slot) / 4;
    if (!in_frame || copy->kind != Kind::kStore || word >= copy->words) return place;
    return {SavedRegister::Kind::kInRegister, static_cast<uint32_t>(copy->data.number + word)};
  }
  if (!copy)
    return sass::destination_of(instruction) == sass::Reg{static_cast<uint8_t>(place.number)} ? SavedRegister{} : place;
  const uint32_t word = place.number - copy->data.number;
  if (copy->kind == Kind::kStore || word >= copy->words) return place;
  if (copy->kind == Kind::kMove) return {SavedRegister::Kind::kInRegister, copy->other.number + word};
  return in_frame ? SavedRegister{SavedRegister::Kind::kAtCfa, 0, slot + 4 * int64_t{word}} : SavedRegister{};
}

}  // namespace

// The function itself must find the value again, on whichever path it takes: so follow it back from any return.
std::optional<SavedRegister> find_kept_stack_pointer(const cubin::Cubin& cubin, const Flow& flow,
                                                     const CallFrameTable& table, CodeAddress address) {
  const cubin::Symbol* function = cubin.function_at(address);
  const std::span<const sass::Instruction> code = flow.code();
  if (function == nullptr || !realigns_stack(code, table, *function)) return std::nullopt;
  const std::vector<uint32_t> path = way_out(code, flow, address.offset / kInstructionSize);
  SavedRegister place = path.empty() ? SavedRegister{} : SavedRegister{SavedRegister::Kind::kInRegister, 1};
  for (const uint32_t number : path) {
    const CallFrameRules* rules = table.rules_at({address.section, number * kInstructionSize});
    if (rules == nullptr || place.kind == SavedRegister::Kind::kUndefined) return SavedRegister{};
    place = before_instruction(place, code[number], *rules);
  }
  return place;
}

}  // namespace warpstop::symbols
