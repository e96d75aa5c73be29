#include <algorithm>
#include <numeric>

#include "runtime/simulator/simulator.h"
#include "tests/unit/kernel_runner.h"

namespace warpstop::test {
namespace {

using doctest::Contains;

void under_each_seed(const std::function<void(KernelRunner&)>& test) {
  static const auto cubin = load_cubin("simulator/waiting.cubin");
  for (uint64_t seed = 0; seed < 6; ++seed) {
    INFO("seed " << seed);
    KernelRunner runner(simulator::open({.seed = seed, .strict = true}), cubin);
    test(runner);
  }
}

std::vector<int> counting(size_t count) {
  std::vector<int> values(count);
  std::iota(values.begin(), values.end(), 0);
  return values;
}

}  // namespace

TEST_CASE("counted barriers order a producer and a consumer, whatever other warps do") {
  under_each_seed([](KernelRunner& runner) {
    const auto out = runner.filled<int>(32);
    runner.launch("hand_over", {{1}, {96}}, out, 14, 64);
    const std::vector<int> totals = runner.download(out);
    for (int lane = 0; lane < 32; ++lane) CHECK(totals[lane] == 10 * (31 - lane));
  });
}

TEST_CASE("a counted reduction sees only the warps of its barrier") {
  under_each_seed([](KernelRunner& runner) {
    const auto out = runner.filled<int>(128);
    runner.launch("count_in_pairs", {{1}, {128}}, out, 70);
    std::vector<int> expected(64, 64);
    expected.resize(128, 6);
    CHECK(runner.download(out) == expected);
  });
}

TEST_CASE("a cooperative launch holds all its blocks at once, and only it can synchronize its grid") {
  under_each_seed([](KernelRunner& runner) {
    std::vector<int> values = counting(12 * 64);
    const auto cells = runner.upload(values);
    runner.launch("rotate_across_grid", {.grid{12}, .block{64}, .cooperative = true}, cells, 3);
    std::ranges::rotate(values, values.begin() + 3 * 64);
    CHECK(runner.download(cells) == values);
    CHECK_THROWS_WITH(runner.launch("rotate_across_grid", {{2}, {64}}, cells, 1), Contains("trapped"));
    CHECK_THROWS_WITH(runner.launch("rotate_across_grid", {.grid{5}, .block{1024}, .cooperative = true}, cells, 1),
                      Contains("only 4 fit at once"));
  });
}

}  // namespace warpstop::test
