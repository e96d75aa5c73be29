#include "runtime/symbols/behaviour.h"

#include "instrumentation/sass/decode.h"
#include "instrumentation/sass/effects.h"

namespace warpstop::symbols {
namespace {

bool starts_function(const cubin::Cubin& cubin, CodeAddress address) {
  const cubin::Symbol* function = cubin.function_at(address);
  return function != nullptr && function->address() == address;
}

}  // namespace

Behaviour behaviour_at(const cubin::Cubin& cubin, CodeAddress address) {
  using sass::Kind;
  const ByteView code = cubin.sections().at(address.section).data;
  const auto instruction = ByteReader(code, "code address").seek(address.offset).read<sass::Instruction>();
  const Kind kind = sass::kind_of(instruction);

  Behaviour behaviour;
  behaviour.operation = sass::operation_of(instruction);
  const sass::Pred guard = sass::guard_of(instruction);
  if (guard.number != sass::PT.number) behaviour.guard = Guard{guard.number, guard.negated};
  const bool never_runs = guard.number == sass::PT.number && guard.negated;
  if (kind == Kind::kBranch) behaviour.target = sass::branch_target(cubin.sm(), instruction, address.offset);
  // On sm_80 a CALL may be the exit of a loop.
  behaviour.is_call =
      sass::is_call(instruction) && (!behaviour.target || starts_function(cubin, {address.section, *behaviour.target}));
  if (behaviour.is_call) behaviour.target.reset();
  behaviour.is_indirect_branch = kind == Kind::kIndirectBranch;
  const bool branches = kind == Kind::kBranch && !behaviour.is_call;
  behaviour.is_jump = branches || behaviour.is_indirect_branch || kind == Kind::kReturn || kind == Kind::kExit;
  behaviour.falls_through = !behaviour.is_jump || sass::is_conditional(instruction);

  behaviour.compares = sass::compares(instruction);
  behaviour.yields = kind == Kind::kYield && sass::only_prepares(instruction);
  behaviour.stores_local = sass::stores_local(instruction);
  if (const auto destination = sass::destination_of(instruction)) behaviour.overwrites = destination->number;
  behaviour.overwritten_count = sass::destination_count(cubin.sm(), instruction);
  behaviour.kept_bytes = sass::kept_bytes(instruction);
  if (never_runs || sass::only_prepares(instruction) || (!behaviour.falls_through && !behaviour.is_indirect_branch)) {
    behaviour.weight = Behaviour::Weight::kSetUp;
  } else if (kind != Kind::kPlain || sass::accesses_memory(instruction)) {
    behaviour.weight = Behaviour::Weight::kEffect;
  }
  return behaviour;
}

}  // namespace warpstop::symbols
