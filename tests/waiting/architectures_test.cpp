// The ways of waiting that every architecture has, on the simulator of each. The self-test's kernels cover the others.

#include <doctest/doctest.h>

#include "runtime/preempt/verify.h"
#include "tests/unit/preempt/fixture.h"

namespace warpstop::preempt {
namespace {

TEST_CASE("barriers on other architectures" * doctest::skip(test::on_gpu()) *
          doctest::description("needs the simulator")) {
  const std::pair<const char*, LaunchShape> launches[]{{"named_barriers", {{3}, {140}}},
                                                       {"counted_reductions", {{2}, {128}}},
                                                       {"divergent_barriers", {{2}, {128}}},
                                                       {"grid_sync", {.grid{6}, .block{64}, .cooperative = true}}};
  for (const unsigned sm : {75, 86, 120}) {
    for (const auto& [kernel, shape] : launches) {
      const test::Trial trial(fmt::format("waiting/barriers.sm_{}.cubin", sm), kernel, shape,
                              {.seed = 1, .strict = true, .sm = sm});
      const VerifyReport report = verify(trial.launch, {.sample = 20});
      const std::string what = fmt::format("{} on sm_{}: {}", kernel, sm, report.reason);
      CHECK_MESSAGE(report.verdict == VerifyReport::Verdict::kSame, what);
      CHECK(report.reached == 20);
    }
  }
}

}  // namespace
}  // namespace warpstop::preempt
