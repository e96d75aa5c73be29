// verify is worth something only if it fails when the protocol is broken.

#include <doctest/doctest.h>

#include "runtime/preempt/verify.h"
#include "tests/unit/preempt/fixture.h"

namespace warpstop::preempt {
namespace {

using rewrite::Omission;
using test::Trial;
using Verdict = VerifyReport::Verdict;

void check_caught(const std::string& cubin, const std::string& kernel, const VerifyRequest& broken,
                  LaunchShape shape = {{2}, {64}}) {
  CAPTURE(kernel);
  CAPTURE(broken.omitted);
  CHECK(verify(Trial(cubin, kernel, shape).launch, {}).verdict == Verdict::kSame);
  CHECK(verify(Trial(cubin, kernel, shape).launch, broken).verdict == Verdict::kDifferent);
}

VerifyRequest changing_warps(void (*change)(state::Warp&)) {
  return {.tamper = [change](state::Stop& stop) {
    for (auto& [index, block] : stop.blocks) {
      for (state::Warp& warp : block.warps) change(warp);
    }
  }};
}

TEST_SUITE("any-device") {
  TEST_CASE("one register restored wrongly is caught") {
    // Adding 4 keeps an address valid, whatever the register holds at the stop.
    const auto tamper = [](state::Stop& stop) { stop.blocks.begin()->second.reg(3, 4) += 4; };
    check_caught("corpus/shapes.O3.cubin", "hot_loop", {.tamper = tamper});
  }

  TEST_CASE("one convergence barrier restored wrongly is caught") {
    check_caught("corpus/divergence.O3.cubin", "nested_branches",
                 changing_warps([](state::Warp& warp) { warp.barriers[0] = 0; }));
  }
}

TEST_CASE("a lost order of divergent paths is caught") {
  check_caught("corpus/calls.O3.cubin", "divergent_recursion",
               changing_warps([](state::Warp& warp) { warp.divergence_stack = 0; }));
}

TEST_CASE("each kind of sync site is needed") {
  check_caught("corpus/calls.G.cubin", "nested_calls", {.omitted = Omission::kBranchChecks});
  check_caught("corpus/divergence.O3.cubin", "nested_branches", {.omitted = Omission::kConvergenceChecks});
  check_caught("corpus/warps.O3.cubin", "shuffle_from_two_branches", {.omitted = Omission::kWarpSyncChecks});
  check_caught("corpus/blocks.O3.cubin", "tree_reduction", {.omitted = Omission::kBarrierChecks}, {{2}, {128}});
  check_caught("preempt/special.cubin", "keeps_shared", {.omitted = Omission::kExitHooks});
}

}  // namespace
}  // namespace warpstop::preempt
