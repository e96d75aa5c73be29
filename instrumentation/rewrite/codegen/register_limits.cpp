#include "instrumentation/rewrite/codegen/register_limits.h"

#include "instrumentation/rewrite/codegen/routines.h"
#include "instrumentation/rewrite/codegen/software_barriers.h"

namespace warpstop::rewrite {
namespace {

using namespace sass;

At find_own_limit(Workspace& w) {
  find_record(w);
  w.warp_index(w.x, w.y);
  w.code.multiply_add_wide(w.address, w.x, sizeof(uint16_t), w.address);
  return field_at(w.address, offsetof(BlockRecord, register_limits));
}

}  // namespace

void note_register_limit(Workspace& w, uint32_t registers) {
  const At limit = find_own_limit(w);
  w.code.mov(w.x, registers);
  w.code.store_global(limit, w.x, Width::kU16);
}

void load_register_limit(Workspace& w, Reg to) {
  if (w.spec.analysis.register_limits.empty()) return;
  w.code.load_global(to, find_own_limit(w), Width::kU16);
  w.code.compare(P0, to, Compare::kEqual, 0U);
  w.code.when(P0).mov(to, w.spec.linked.kernel.registers);
}

void restore_register_limit(Workspace& w) {
  Assembler& a = w.code;
  const Reg limit = w.temp + 2;
  const UniformPred granted{0};
  const uint32_t at_launch = round_up(w.spec.linked.kernel.registers, Limits::kRegisterGranule);
  load_register_limit(w, limit);
  for (const uint32_t registers : w.spec.analysis.register_limits) {
    if (registers == at_launch) continue;
    const Label other = a.label();
    a.compare(P0, limit, Compare::kNotEqual, registers);
    a.when(P0).branch(other);
    if (registers < at_launch) {
      lower_register_limit(a, registers);
    } else {
      const Label again = a.label_here();
      try_to_raise_register_limit(a, {registers, granted});
      a.branch_if(!granted, again);
    }
    a.bind(other);
  }
}

void for_each_register(Workspace& w, Reg limit, const std::function<void(Reg)>& visit) {
  Assembler& a = w.code;
  std::set<uint32_t> limits = w.spec.analysis.register_limits;
  if (!limits.empty()) limits.insert(w.spec.linked.kernel.registers);
  const Label done = a.label();
  for (unsigned number = 0; number < w.spec.slot.registers; ++number) {
    if (const uint32_t enough = RegisterPlan::declared(number); limits.contains(enough)) {
      a.compare(P0, limit, Compare::kLessEqual, enough);
      a.when(P0).branch(done);
    }
    visit(Reg{0} + number);
  }
  a.bind(done);
}

}  // namespace warpstop::rewrite
