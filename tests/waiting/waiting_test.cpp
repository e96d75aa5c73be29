// `verify` on a small kernel for each way of waiting. On a GPU, pytest gives each case a process of its own.

#include <doctest/doctest.h>

#include <iostream>

#include "runtime/preempt/verify.h"
#include "tests/unit/preempt/fixture.h"

namespace warpstop::preempt {
namespace {

constexpr uint32_t kSampleOnSimulator = 20, kSampleOnGpu = 150;

void check_verifies(std::string_view file, const std::string& kernel, const LaunchShape& shape,
                    uint32_t sample = kSampleOnGpu, std::initializer_list<const char*> builds = {"O3", "G"},
                    uint64_t seed = 1) {
  for (const std::string_view build : builds) {
    const test::Trial trial(fmt::format("waiting/{}.{}.cubin", file, build), kernel, shape,
                            {.seed = seed, .strict = true});
    const VerifyReport report = verify(trial.launch, {.sample = test::on_gpu() ? sample : kSampleOnSimulator});
    std::string found = fmt::format("{}[{}]: {} of {} sites reached, {} stops. {}", kernel, build, report.reached,
                                    report.sites, report.stops, report.reason);
    for (const auto& [site, what] : report.differences) found += fmt::format("\n  at {:#x}: {}", site.offset, what);
    MESSAGE(found);
    std::cout.flush();  // a later hang must not hide it
    REQUIRE(report.verdict == VerifyReport::Verdict::kSame);
    CHECK(report.reached >= kSampleOnSimulator);

    std::vector<uint32_t> out(test::Trial::kWords);
    trial.device->read(trial.out.start(), std::as_writable_bytes(std::span(out)));
    CHECK(out != std::vector<uint32_t>(out.size()));
  }
}

doctest::skip without_gpu() { return doctest::skip(!test::on_gpu()); }
const doctest::description kNotSimulated("needs a GPU: the simulator lacks wgmma");
const doctest::description kTooLarge("needs a GPU: the grid must be larger than a GPU holds");

TEST_CASE("named barriers") { check_verifies("barriers", "named_barriers", {{3}, {140}}); }
TEST_CASE("counted reductions") { check_verifies("barriers", "counted_reductions", {{2}, {128}}); }
TEST_CASE("divergent barriers") { check_verifies("barriers", "divergent_barriers", {{2}, {128}}); }
TEST_CASE("grid sync") {
  // With -G from CUDA 13.0, this kernel gives wrong and varying results on an H100 even with no debugger.
  check_verifies("barriers", "grid_sync", {.grid{6}, .block{64}, .cooperative = true}, kSampleOnGpu, {"O3"});
}
// Only one warp of each block stays, so a GPU comes to hold more blocks than its occupancy says.
TEST_CASE("look-back") {
  constexpr uint64_t kBlocksStartInOrder = 0;
  check_verifies("barriers", "look_back", {{test::on_gpu() ? 600U : 20U}, {1024}}, 25, {"O3", "G"},
                 kBlocksStartInOrder);
}

TEST_CASE("mbarrier ring") { check_verifies("copies", "mbarrier_ring", {{2}, {96}}); }
TEST_CASE("copies that arrive") { check_verifies("copies", "copies_that_arrive", {{2}, {128}}); }
TEST_CASE("bulk copies") { check_verifies("copies", "bulk_copies", {{4}, {128}}); }

TEST_CASE("cluster exchange") {
  check_verifies("clusters", "cluster_exchange", {.grid{4, 2}, .block{64}, .cluster{2, 2}});
}
TEST_CASE("cluster multicast") { check_verifies("clusters", "cluster_multicast", {.grid{4}, .block{64}, .cluster{2}}); }
TEST_CASE("many clusters" * without_gpu() * kTooLarge) {
  check_verifies("clusters", "cluster_exchange", {.grid{100, 100}, .block{64}, .cluster{2, 2}}, 20, {"O3"});
}

TEST_CASE("many mbarriers" * without_gpu() * kTooLarge) {
  check_verifies("copies", "bulk_copies", {{3000}, {128}}, 20, {"O3"});
  check_verifies("clusters", "cluster_multicast", {.grid{6000}, .block{64}, .cluster{2}}, 20, {"O3"});
}

TEST_CASE("warp products") { check_verifies("products", "warp_products", {{2}, {64}}, kSampleOnGpu, {"O3"}); }
TEST_CASE("untracked products") {
  const test::Trial trial("waiting/products.O3.cubin", "untracked_products", {{2}, {64}}, {.seed = 1, .strict = true});
  const VerifyReport report = verify(trial.launch, {});
  MESSAGE(fmt::format("untracked_products: {} sites reached. {}", report.reached, report.reason));
  CHECK(report.verdict == VerifyReport::Verdict::kSame);
  CHECK(report.reached >= kSampleOnSimulator);
}
TEST_CASE("warpgroup products" * without_gpu() * kNotSimulated) {
  check_verifies("products", "warpgroup_products", {{2}, {256}}, kSampleOnGpu, {"O3"});
}
TEST_CASE("traded registers") { check_verifies("products", "traded_registers", {{2}, {384}}, 200, {"O3"}); }

}  // namespace
}  // namespace warpstop::preempt
