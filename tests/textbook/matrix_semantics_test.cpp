// Runs every row of semantics/matrix.inc on awkward operands. With TEST_DEVICE=gpu the simulator must agree with the
// GPU, word by word. Code for other architectures must give the results of code for sm_90, where the rules are the
// same.

#include <cuda.h>

#include <algorithm>
#include <map>

#include "runtime/simulator/simulator.h"
#include "tests/textbook/matrix_operands.h"
#include "tests/textbook/textbook.h"

namespace warpstop::test::matrix {
namespace {

using Tiles = std::vector<uint64_t>;
using CubinPointer = std::shared_ptr<const cubin::Cubin>;

constexpr uint32_t kWarps = kExactWarps + 4 * std::size(kStyles);

struct Row {
  std::string_view family, kernel;
  unsigned first_sm;
  Format factors, accumulator;
};

#define MMA(kernel, first_sm, factors, accumulator, ...) {"mma", #kernel, first_sm, factors, accumulator},
#define WMMA(kernel, first_sm, factors, accumulator, ...) {"wmma", #kernel, first_sm, factors, accumulator},
#define DMMA(kernel, first_sm, ...) {"dmma", #kernel, first_sm, kDouble, kDouble},
#define MOVE(kernel, first_sm, ...) {"moves", #kernel, first_sm, kByte, kByte},
constexpr Row kRows[] = {
#include "semantics/matrix.inc"
};
#undef MMA
#undef WMMA
#undef DMMA
#undef MOVE

// Digests of each family's results on an H200. After a change to the list, the run with TEST_DEVICE=gpu prints new
// ones.
using Digests = std::map<std::string_view, std::string>;
const std::pair<const char*, Digests> kHopperDigests[] = {
    {"O3",
     {{"dmma", "0x2f500cc6575d8af5"},
      {"mma", "0x62f50ca107519d48"},
      {"moves", "0x98ac4e1153114bc9"},
      {"wmma", "0xa96fbd485a3ad5a2"}}},
    {"G",
     {{"dmma", "0x2f500cc6575d8af5"},
      {"mma", "0x5e8f99921e88bbdc"},
      {"moves", "0x98ac4e1153114bc9"},
      {"wmma", "0xa96fbd485a3ad5a2"}}},
};

const Tiles& operands_of(const Row& row) {
  static std::map<std::pair<Format, Format>, Tiles> made;
  Tiles& tiles = made[{row.factors, row.accumulator}];
  if (tiles.empty()) tiles = Operands(row.factors, row.accumulator).for_warps(kWarps);
  return tiles;
}

std::shared_ptr<device::Device> simulated(unsigned sm) {
  return simulator::open({.seed = 1, .strict = true, .sm = sm});
}

Tiles results_of(KernelRunner& runner, const Row& row, uint32_t warps = kWarps) {
  const auto out = runner.filled<uint64_t>(warps * kTile);
  runner.launch(std::string(row.kernel), {{warps}, {32}}, runner.upload(operands_of(row)), out);
  return runner.download(out);
}

Digests digests_of(KernelRunner& runner) {
  std::map<std::string_view, Tiles> tables;
  for (const Row& row : kRows) {
    const Tiles results = results_of(runner, row);
    tables[row.family].insert(tables[row.family].end(), results.begin(), results.end());
  }
  Digests digests;
  for (const auto& [family, table] : tables) digests[family] = digest(table);
  return digests;
}

void check_same(const Row& row, const Tiles& actual, const Tiles& expected) {
  const size_t at = std::ranges::mismatch(actual, expected).in1 - actual.begin();
  CHECK_MESSAGE(at == actual.size(), fmt::format("{}: warp {}, register {}, lane {} is {:x}, not {:x}", row.kernel,
                                                 at / kTile, at % kTile / 32, at % 32, actual[at], expected[at]));
}

void compare_with_hopper(const CubinPointer& cubin, const char* build) {
  const unsigned sm = cubin->sm();
  INFO("sm_", sm);
  KernelRunner runner(simulated(sm), cubin), hopper(simulated(90), load_textbook(90, "matrix", build));
  for (const Row& row : kRows) {
    if (sm < row.first_sm) continue;
    if (sm >= 100 && row.kernel.starts_with("b1_")) {
      CHECK_THROWS_WITH(results_of(runner, row), doctest::Contains("does not know MOVM with modifier"));
      continue;
    }
    const bool rounds_differently = sm < 90 && row.factors.exponent_bits != 0 && row.factors != kDouble;
    const uint32_t warps = rounds_differently ? kExactWarps : kExactWarps + std::size(kStyles);
    check_same(row, results_of(runner, row, warps), results_of(hopper, row, warps));
  }
}

CubinPointer other_cubin(unsigned sm) { return load_cubin(fmt::format("textbook/matrix.sm_{}.cubin", sm)); }

}  // namespace

// The compiler leaves some of these kernels' products with no scoreboard.
TEST_CASE("products stop and resume on other architectures") {
  const std::pair<unsigned, std::string_view> kernels[] = {
      {75, "f16_f32_k4_rc"}, {86, "wmma_bf16"}, {103, "s4_k64"}, {120, "f64_k8"}};
  for (const auto& [sm, kernel] : kernels) {
    const std::string place = fmt::format("sm_{}", sm);
    INFO(place);
    KernelRunner runner(simulated(sm), other_cubin(sm), run_verified<UINT32_MAX>);
    results_of(runner, *std::ranges::find(kRows, kernel, &Row::kernel), 1);
  }
}

TEST_CASE("matrix instructions agree with the GPU" * doctest::skip(std::getenv("TEST_DEVICE") == nullptr) *
          doctest::description("needs TEST_DEVICE=gpu")) {
  REQUIRE(requested_gpu());
  for (const char* build : {"O3", "G"}) {
    const unsigned sm = requested_gpu()->describe().sm;
    const CubinPointer cubin = load_textbook(sm, "matrix", build);
    KernelRunner gpu(requested_gpu(), cubin), simulator(simulated(sm), cubin);
    for (const auto& [family, value] : digests_of(gpu)) MESSAGE(fmt::format("{} at -{}: {}", family, build, value));
    for (const Row& row : kRows) check_same(row, results_of(simulator, row), results_of(gpu, row));
  }
}

TEST_CASE("matrix instructions give the results that an sm_90 GPU gave" * doctest::skip(CUDA_VERSION != 13000) *
          doctest::description("needs the compiler that the digests were recorded with")) {
  for (const auto& [build, recorded] : kHopperDigests) {
    KernelRunner runner(simulated(90), load_textbook(90, "matrix", build));
    for (const auto& [family, value] : digests_of(runner)) {
      const std::string place = fmt::format("{} at -{}", family, build);
      INFO(place);
      CHECK(value == recorded.at(family));
    }
  }
}

TEST_CASE("other architectures' matrix instructions give the results of sm_90's") {
  if (requested_sm() == 90) {
    for (const unsigned sm : {75, 86, 103, 120}) compare_with_hopper(other_cubin(sm), "O3");
  } else {
    for (const char* build : {"O3", "G"}) compare_with_hopper(load_textbook(requested_sm(), "matrix", build), build);
  }
}

TEST_CASE("a matrix instruction in a part of a warp is a fault") {
  KernelRunner runner(simulated(90), load_textbook(90, "matrix", "O3"));
  const auto tiles = runner.filled<uint64_t>(3 * kTile);
  for (const char* kernel : {"f16_k8", "load_1", "transpose"}) {
    CHECK_THROWS_WITH(runner.launch(kernel, {{1}, {31}}, tiles, tiles), doctest::Contains("needs the whole warp"));
  }
}

}  // namespace warpstop::test::matrix
