#include "instrumentation/rewrite/condition_code.h"

#include "support/error.h"

namespace warpstop::rewrite {

unsigned temporaries_for(const Condition& /*condition*/) { return 0; }

void emit_condition(Workspace& workspace, const Condition& condition) {
  if (condition.operation != Condition::Operation::kConstant) throw Error("only constant conditions can be compiled");
  workspace.code.compare(sass::P0, sass::RZ, sass::Compare::kNotEqual, condition.value != 0 ? 1U : 0U);
  workspace.code.compare(sass::P1, sass::RZ, sass::Compare::kNotEqual, 0U);
}

}  // namespace warpstop::rewrite
