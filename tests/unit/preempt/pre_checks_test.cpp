#include "instrumentation/rewrite/conditions/pre_checks.h"

#include <doctest/doctest.h>

#include <algorithm>

#include "instrumentation/sass/decode.h"
#include "instrumentation/sass/effects.h"
#include "runtime/preempt/cache.h"
#include "tests/unit/preempt/fixture.h"

namespace warpstop::preempt {
namespace {

using rewrite::Condition;

Condition register_is(sass::Reg reg, uint32_t value) {
  return Condition::of(Condition::Operation::kEqual, Condition::Type::kS32,
                       Condition::leaf(Condition::Operation::kRegister, reg.number),
                       Condition::constant(Condition::Type::kU32, value));
}

/// A register of the first thread, when that first matches a trap.
std::optional<uint32_t> value_at_hit(const test::Trial& trial, Cache& cache, const rewrite::Trap& trap, sass::Reg reg) {
  trial.device->fill(trial.out.range(), 0);
  Execution execution(trial.launch, {.cache = &cache});
  for (Outcome outcome; !outcome.finished;) {
    outcome = execution.run({{trap}}, nullptr);
    if (std::ranges::count(outcome.hits, ThreadId{}, &Hit::thread) != 0) {
      return execution.stop().blocks.at(0).reg(0, reg.number);
    }
  }
  return std::nullopt;
}

/// Tells how many places it has tried.
unsigned check_fresh_values(std::string_view cubin, const std::string& kernel) {
  const test::Trial trial(cubin, kernel, {{1}, {64}}, {.seed = 1, .strict = true});
  Cache cache;
  const Execution model(trial.launch, {.cache = &cache});
  const rewrite::ShadowSpec& spec = model.code().spec();
  const uint32_t step = (test::on_gpu() ? 1 : 2) * sass::kInstructionSize;
  unsigned tried = 0;
  for (uint32_t offset = sass::kInstructionSize; offset < spec.linked.size(); offset += step) {
    const sass::Instruction writer = spec.linked.at(offset - sass::kInstructionSize);
    const std::optional<sass::Reg> reg = sass::destination_of(writer);
    if (!reg || sass::guard_of(writer) != sass::PT || !spec.analysis.can_hold_site(offset) ||
        spec.analysis.branch_targets.contains(offset)) {
      continue;
    }
    rewrite::Trap trap{spec.linked.address_at(offset)};
    const std::optional<uint32_t> value = value_at_hit(trial, cache, trap, *reg);
    if (!value) continue;
    trap.condition = register_is(*reg, *value);
    if (rewrite::pre_checks_of(trap, spec, rewrite::plan_registers(spec, {&trap, 1}, {})).empty()) continue;
    INFO(spec.linked.describe(offset));
    CHECK(value_at_hit(trial, cache, trap, *reg) == value);
    ++tried;
  }
  return tried;
}

TEST_CASE("a pre-check waits for a value that the instruction before it makes" * doctest::test_suite("any-device")) {
  unsigned tried = 0;
  for (const char* kernel : {"run_of_shared_loads", "run_of_shuffles", "masked_shuffles"}) {
    tried += check_fresh_values("corpus/warps.O3.cubin", kernel);
  }
  for (const char* kernel : {"double_loop", "wide_division", "run_of_special_functions"}) {
    tried += check_fresh_values("corpus/arithmetic.O3.cubin", kernel);
  }
  tried += check_fresh_values("corpus/shapes.O3.cubin", "hot_loop");
  tried += check_fresh_values("corpus/variables.O3.cubin", "local_array");
  CHECK(tried > 50);
}

TEST_CASE("registers are borrowed to keep a kernel's blocks, unless its conditions would then be slow") {
  const test::Trial trial("preempt/special.cubin", "blocks_meet", {{1}, {1024}});
  const Execution execution(trial.launch);
  const auto borrows = [&](const rewrite::Trap& trap) {
    return rewrite::plan_registers(execution.code().spec(), {&trap, 1}, {}).borrowed;
  };
  CHECK(borrows({}));
  CHECK(borrows({.condition = register_is(sass::Reg{2}, 1)}));
  CHECK_FALSE(borrows({.condition = Condition::leaf(Condition::Operation::kPredicate, 0)}));
}

}  // namespace
}  // namespace warpstop::preempt
