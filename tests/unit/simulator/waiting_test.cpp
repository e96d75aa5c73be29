// Every kind of waiting. With TEST_DEVICE=gpu a GPU must give the same results.

#include <algorithm>
#include <numeric>

#include "runtime/cuda/device/cuda_device.h"
#include "runtime/simulator/simulator.h"
#include "tests/unit/kernel_runner.h"
#include "tests/unit/test_device.h"

namespace warpstop::test {
namespace {

using doctest::Contains;

using WaitingTest = std::function<void(KernelRunner&)>;

std::shared_ptr<const cubin::Cubin> waiting_kernels(unsigned sm) {
  return load_cubin(fmt::format("simulator/waiting.sm_{}.cubin", sm));
}

void on_simulators(unsigned first_sm, const WaitingTest& test) {
  for (const unsigned sm : {86, 90, 100}) {
    for (uint64_t seed = 0; seed < 6 && sm >= first_sm; ++seed) {
      INFO("sm_" << sm << ", seed " << seed);
      KernelRunner runner(simulator::open({.seed = seed, .strict = true, .sm = sm}), waiting_kernels(sm));
      test(runner);
    }
  }
}

void on_each_device(unsigned first_sm, const WaitingTest& test) {
  on_simulators(first_sm, test);
  if (!on_gpu()) return;
  INFO("the GPU");
  static const auto gpu = device::open_gpu(0);
  KernelRunner runner(gpu, waiting_kernels(gpu->describe().sm));
  test(runner);
}

std::vector<int> counting(size_t count) {
  std::vector<int> values(count);
  std::iota(values.begin(), values.end(), 0);
  return values;
}

}  // namespace

TEST_SUITE_BEGIN("waiting");

TEST_CASE("counted barriers order a producer and a consumer, whatever other warps do") {
  on_each_device(80, [](KernelRunner& runner) {
    const auto out = runner.filled<int>(32);
    runner.launch("hand_over", {{1}, {96}}, out, 14, 64);
    const std::vector<int> totals = runner.download(out);
    for (int lane = 0; lane < 32; ++lane) CHECK(totals[lane] == 10 * (31 - lane));
  });
}

TEST_CASE("a counted reduction sees only the warps of its barrier") {
  on_each_device(80, [](KernelRunner& runner) {
    const auto out = runner.filled<int>(128);
    runner.launch("count_in_pairs", {{1}, {128}}, out, 70);
    std::vector<int> expected(64, 64);
    expected.resize(128, 6);
    CHECK(runner.download(out) == expected);
  });
}

TEST_CASE("a cooperative launch holds all its blocks at once, and only it can synchronize its grid") {
  on_each_device(80, [](KernelRunner& runner) {
    std::vector<int> values = counting(12 * 64);
    const auto cells = runner.upload(values);
    runner.launch("rotate_across_grid", {.grid{12}, .block{64}, .cooperative = true}, cells, 3);
    std::rotate(values.begin(), values.begin() + 3 * 64, values.end());
    CHECK(runner.download(cells) == values);
  });
  on_simulators(80, [](KernelRunner& runner) {
    const auto cells = runner.filled<int>(5 * 1024);
    CHECK_THROWS_WITH(runner.launch("rotate_across_grid", {{2}, {64}}, cells, 1), Contains("trapped"));
    CHECK_THROWS_WITH(runner.launch("rotate_across_grid", {.grid{5}, .block{1024}, .cooperative = true}, cells, 1),
                      Contains("fit at once"));
  });
}

TEST_CASE("a tile larger than a warp finds its state in reserved shared memory") {
  on_each_device(80, [](KernelRunner& runner) {
    const auto cells = runner.upload(counting(128));
    runner.launch("shuffle_in_large_tile", {{1}, {128}}, cells);
    std::vector<int> expected(64, 33);
    expected.resize(128, 97);
    CHECK(runner.download(cells) == expected);
  });
}

TEST_CASE("a group of copies lands when it is waited for, and no sooner") {
  on_simulators(80, [](KernelRunner& runner) {
    const auto out = runner.filled<int>(3);
    runner.launch("copy_in_groups", {{1}, {1}}, runner.upload(std::vector{7, 8}), out);
    CHECK(runner.download(out) == std::vector{7, -1, 8});
  });
}

TEST_CASE("copies signal an mbarrier once they have landed") {
  on_each_device(80, [](KernelRunner& runner) {
    const auto out = runner.filled<int>(64);
    runner.launch("copy_to_mbarrier", {{1}, {64}}, runner.upload(counting(64)), out);
    const std::vector<int> sums = runner.download(out);
    for (int i = 0; i < 64; ++i) CHECK(sums[i] == 2 * (63 - i));
  });
}

TEST_CASE("an mbarrier counts each lane's arrivals, and those that drop out") {
  on_each_device(80, [](KernelRunner& runner) {
    const auto out = runner.filled<int>(36);
    runner.launch("count_arrivals", {{1}, {32}}, out);
    std::vector<int> expected;
    for (int pending = 96; pending > 32; pending -= 2) expected.push_back(pending);
    expected.insert(expected.end(), {0, 1, 0, 1});
    CHECK(runner.download(out) == expected);
  });
}

TEST_CASE("an mbarrier's state has the hardware's format") {
  on_each_device(90, [](KernelRunner& runner) {
    const auto out = runner.filled<uint64_t>(6);
    runner.launch("record_states", {{1}, {1}}, out);
    std::vector<uint64_t> states = runner.download(out);
    for (uint64_t& state : states) state >>= 32;
    CHECK(states == std::vector<uint64_t>{0x7fffe800, 0x7ffff3ff, 0x7ffffbff, 0xffffe800, 0xfffff000, 0xfffff800});
  });
}

TEST_CASE("the blocks of a cluster wait for each other and share their memory") {
  const LaunchShape shape{.grid{6, 4}, .block{32}, .cluster{3, 2}};
  on_each_device(90, [&](KernelRunner& runner) {
    const auto cells = runner.upload(counting(24 * 32)), counts = runner.filled<int>(4);
    runner.launch("rotate_in_cluster", shape, cells, counts, true);
    CHECK(runner.download(counts) == std::vector(4, 6 * 32));
    const std::vector<int> rotated = runner.download(cells);
    for (uint32_t block = 0; block < 24; ++block) {
      const Dim3 at = shape.grid.unflatten(block);
      const Dim3 next = shape.cluster.unflatten((shape.cluster.flatten({at.x % 3, at.y % 2, 0}) + 1) % 6);
      CHECK(rotated[32 * block + 5] == 32 * shape.grid.flatten({at.x / 3 * 3 + next.x, at.y / 2 * 2 + next.y, 0}) + 5);
    }
  });
  on_simulators(90, [&](KernelRunner& runner) {
    const auto cells = runner.filled<int>(24 * 32);
    CHECK_THROWS_WITH(runner.launch("rotate_in_cluster", shape, cells, cells, false), Contains("which has exited"));
    CHECK_THROWS_WITH(runner.launch("rotate_in_cluster", {.grid{3}, .block{32}, .cluster{2}}, cells, cells, true),
                      Contains("not a whole number of clusters"));
  });
}

TEST_CASE("bulk copies and remote stores count their bytes on an mbarrier") {
  on_each_device(90, [](KernelRunner& runner) {
    const auto out = runner.filled<int>(128);
    runner.launch("copy_in_bulk", {{2}, {64}}, runner.upload(counting(64)), out);
    const std::vector<int> stored = runner.download(out);
    for (int i = 0; i < 128; ++i) CHECK(stored[i] == i % 64 + i / 64 * 1000);
  });
}

TEST_CASE("a warp gains only the registers that another has given up") {
  on_each_device(90, [](KernelRunner& runner) {
    const auto out = runner.filled<int>(128);
    runner.launch("pass_registers", {{1}, {256}}, out);
    CHECK(runner.download(out) == std::vector(128, 1));
  });
}

TEST_SUITE_END();

}  // namespace warpstop::test
