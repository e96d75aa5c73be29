#include "runtime/simulator/simulator.h"
#include "tests/textbook/textbook.h"

namespace warpstop::test {
namespace {

void check_gemm(Trial& t, const std::string& kernel) {
  constexpr int kSize = 32, kDepth = 48;
  const auto a = t.random<float>(kSize * kDepth, 32, 0.25), b = t.random<float>(kDepth * kSize, 32, -0.5);
  const auto product = t.filled<float>(kSize * kSize);
  t.launch(kernel, {{2}, {64}}, t.upload(a), t.upload(b), product, kDepth);
  t.expect(product, tabulate<float>(kSize * kSize, [&](int i) {
             return sum_of(kDepth, [&](int k) { return a[i / kSize * kDepth + k] * b[k * kSize + i % kSize]; });
           }));
}

}  // namespace

TEST_CASE("wmma_gemm") {
  on_each_build("algebra", [](Trial& t) { check_gemm(t, "wmma_gemm"); });
}

TEST_CASE("mma_gemm") {
  on_each_build("algebra", [](Trial& t) { check_gemm(t, "mma_gemm"); });
}

TEST_CASE("products on tensor cores stop and resume") {
  const auto device =
      requested_gpu() ? requested_gpu() : simulator::open({.seed = 1, .strict = true, .sm = requested_sm()});
  for (const char* build : {"O3", "G"}) {
    Trial trial(device, load_textbook(requested_sm(), "algebra", build), run_verified<30>);
    check_gemm(trial, "wmma_gemm");
    check_gemm(trial, "mma_gemm");
  }
}

}  // namespace warpstop::test
