#include "runtime/symbols/behaviour.h"

#include "instrumentation/sass/decode.h"
#include "instrumentation/sass/effects.h"

namespace warpstop::symbols {

Behaviour behaviour_at(const cubin::Cubin& cubin, CodeAddress address) {
  using sass::Kind;
  const ByteView code = cubin.sections().at(address.section).data;
  const auto instruction = ByteReader(code, "code address").seek(address.offset).read<sass::Instruction>();
  const Kind kind = sass::kind_of(instruction);

  Behaviour behaviour;
  if (const sass::Pred guard = sass::guard_of(instruction); guard.number != sass::PT.number) {
    behaviour.guard = Guard{guard.number, guard.negated};
  }
  behaviour.is_call = sass::is_call(instruction);
  behaviour.is_indirect_branch = kind == Kind::kIndirectBranch;
  const bool branches = kind == Kind::kBranch && !behaviour.is_call;
  behaviour.is_jump = branches || behaviour.is_indirect_branch || kind == Kind::kReturn || kind == Kind::kExit;
  behaviour.falls_through = !behaviour.is_jump || sass::is_conditional(instruction);
  if (kind == Kind::kBranch) {
    const uint32_t target = sass::branch_target(cubin.sm(), instruction, address.offset);
    // On sm_80 a CALL may be the exit of a loop.
    const cubin::Symbol* function = branches ? nullptr : cubin.function_at({address.section, target});
    if (function == nullptr || function->address().offset != target) behaviour.target = target;
  }

  behaviour.compares = sass::compares(instruction);
  behaviour.stores_local = sass::stores_local(instruction);
  if (const auto destination = sass::destination_of(instruction)) behaviour.overwrites = destination->number;
  if (sass::only_prepares(instruction) || (!behaviour.falls_through && !behaviour.is_indirect_branch)) {
    behaviour.weight = Behaviour::Weight::kSetUp;
  } else if (kind != Kind::kPlain || sass::accesses_memory(instruction)) {
    behaviour.weight = Behaviour::Weight::kEffect;
  }
  return behaviour;
}

}  // namespace warpstop::symbols
