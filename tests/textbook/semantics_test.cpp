// Runs every expression in semantics/ on awkward operands. With TEST_DEVICE=gpu the simulator must agree with the GPU,
// result by result. With TEST_ARCH, code for that architecture must give the results of code for sm_90.

#include <cuda.h>

#include <bit>
#include <cmath>

#include "runtime/simulator/simulator.h"
#include "tests/textbook/textbook.h"

namespace warpstop::test {
namespace {

using Column = std::vector<uint64_t>;

constexpr uint32_t kCases = 4096, kThreadsPerBlock = 128;

struct Family {
  const char* kernel;
  std::vector<const char*> rows;
  Column edges;
};

const Column kIntegerEdges = {0,
                              1,
                              2,
                              7,
                              8,
                              16,
                              24,
                              31,
                              32,
                              33,
                              63,
                              64,
                              65,
                              127,
                              128,
                              255,
                              256,
                              0x7fff,
                              0x8000,
                              0xffff,
                              0x10000,
                              0x7fffffff,
                              0x80000000,
                              0x80000001,
                              0xffffffff,
                              0x100000000,
                              0x80007fff7fff8000,
                              0x7fffffffffffffff,
                              0x8000000000000000,
                              0xffffffff00000000,
                              0xffffffff80000000,
                              0xffffffffffffff80,
                              0xfffffffffffffffe,
                              0xffffffffffffffff};
// Zeros, denormals, the ends of each format's range, ties, integer limits, infinities and NaNs with payloads.
const Column kSingleEdges = {0,          0x80000000, 1,          0x80000001, 0x007fffff, 0x00800000, 0x80800001,
                             0x33000000, 0x33800000, 0x387fe000, 0x3effffff, 0x3f000000, 0xbf000000, 0x3f7fffff,
                             0x3f800000, 0xbf800000, 0x3f800001, 0x3f801000, 0x3f808000, 0x3fc00000, 0x40200000,
                             0xc0600000, 0x437f8000, 0x477fe000, 0x477ff000, 0x4b000001, 0x4f000000, 0xcf000000,
                             0x4f800000, 0x5f000000, 0x5f800000, 0x7f7fffff, 0xff7fffff, 0x7f800000, 0xff800000,
                             0x7fc00000, 0xffc12345, 0x7f812345};
const Column kDoubleEdges = {0,
                             0x8000000000000000,
                             1,
                             0x800fffffffffffff,
                             0x0010000000000000,
                             0x3690000000000000,
                             0x380fffffe0000000,
                             0x3fdfffffffffffff,
                             0x3fe0000000000000,
                             0x3fefffffffffffff,
                             0x3ff0000000000000,
                             0xbff0000000000000,
                             0x3ff0000000000001,
                             0x3ff0000010000000,
                             0x3ff8000000000000,
                             0xc004000000000000,
                             0x41dfffffffe00000,
                             0xc1e0000000100000,
                             0x41f0000000000000,
                             0x4330000000000001,
                             0x43e0000000000000,
                             0x43f0000000000000,
                             0x47effffff0000000,
                             0x7fefffffffffffff,
                             0xffefffffffffffff,
                             0x7ff0000000000000,
                             0xfff0000000000000,
                             0x7ff8000000000000,
                             0xfff8123456789abc,
                             0x7ff4321000000001};
const Column kHalfEdges = {0,          0x80008000, 0x00008000, 0x80010001, 0x03ff007f, 0x04000080, 0x007f03ff,
                           0x00800400, 0x38003bff, 0x3c003c00, 0xbc003c01, 0x3f803f80, 0x3f7fbf81, 0x3bff3e00,
                           0x4100c300, 0x7bfffbff, 0xfbff7bff, 0x7c00fc00, 0xfc007c00, 0x7f7fff7f, 0x7f80ff80,
                           0xff807f80, 0x7e003c00, 0x3c00fd23, 0x7fc1ff81, 0xffff7fff};

Column joined(Column first, const Column& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

#define OP(...) #__VA_ARGS__,
#define ATOMIC(start, ...) "global " #start ": " #__VA_ARGS__, "shared " #start ": " #__VA_ARGS__,
const Family kExactFamilies[] = {
    {"integer",
     {
#include "semantics/integer.inc"
     },
     kIntegerEdges},
    {"single",
     {
#include "semantics/single.inc"
     },
     kSingleEdges},
    {"double_precision",
     {
#include "semantics/double.inc"
     },
     kDoubleEdges},
    {"half_precision",
     {
#include "semantics/half.inc"
     },
     kHalfEdges},
    {"warp",
     {
#include "semantics/warp.inc"
     },
     joined(kDoubleEdges, {2, 33, 0x007fffff, 0x80800001, 0x3f800000, 0x3c007c00, 0x7f800000, 0xffc12345, 0xffffffff})},
    {"narrow",
     {
#include "semantics/narrow.inc"
     },
     joined(kSingleEdges, {0x36800000, 0x37000000, 0x3a800000, 0xbb400000, 0x3c700000, 0x3f880000, 0x3f980000,
                           0x3f900000, 0x43e00000, 0xc3e80000, 0x43f00000, 0x47600000, 0x47700000, 0x7c00fc00,
                           0x5f405f00, 0x7b807e7f, 0x14000080, 0xff7c7dfe})},
};
const Family kApproximateFamily = {"approximate",
                                   {
#include "semantics/approximate.inc"
                                   },
                                   kSingleEdges};
const Family kUniformFamily = {"uniform",
                               {
#include "semantics/uniform.inc"
                               },
                               {0}};
#undef OP
#undef ATOMIC

// Digests of the GPU's tables, so that machines without one can check too. A NaN's payload depends on the order in
// which the compiler puts operands, so they hold for one version of it. After a change to a list, the run with
// TEST_DEVICE=gpu prints the new ones.
constexpr std::string_view kBuilds[] = {"O3", "G"};
constexpr bool kDigestsApply = CUDA_VERSION == 13000;
const std::string kH100Digests[][std::size(kBuilds)] = {
    {"0xb2fb769a6a5e93cc", "0xb2fb769a6a5e93cc"},  // integer
    {"0xcad643dd51c4f7d8", "0xcad643dd51c4f7d8"},  // single
    {"0x69964a8b39806cb3", "0x69964a8b39806cb3"},  // double_precision
    {"0x01916ffc856c64c9", "0x01916ffc856c64c9"},  // half_precision
    {"0x5f59fdb4a22e2614", "0x3229f5e99193b8b2"},  // warp
    {"0x755b214ce4f5c8a6", "0x755b214ce4f5c8a6"},  // narrow, on an H200
};

// All A, then all B, then all C: every pair of edges first; then random bits, and neighbours of edges.
Column operands_for(const Family& family) {
  const Column& edges = family.edges;
  Column operands(3 * kCases);
  uint64_t state = 1;
  const auto random = [&] {
    state = state * 6364136223846793005 + 1442695040888963407;
    return state ^ state >> 32;
  };
  for (size_t i = 0; i < operands.size(); ++i) {
    const size_t pair = i % kCases, operand = i / kCases;
    const size_t edge = (operand == 0 ? pair : operand == 1 ? pair / edges.size() : random()) % edges.size();
    if (pair < edges.size() * edges.size()) {
      operands[i] = edges[edge];
    } else {
      const uint64_t noise = random();
      operands[i] = pair % 2 == 0 ? noise : edges[noise % edges.size()] ^ noise >> (8 + random() % 56);
    }
  }
  return operands;
}

Column evaluate(const std::shared_ptr<device::Device>& device, const Family& family, std::string_view build) {
  KernelRunner runner(device, load_textbook(device->describe().sm, "semantics", build));
  const auto table = runner.filled<uint64_t>(family.rows.size() * kCases);
  runner.launch(family.kernel, {{kCases / kThreadsPerBlock}, {kThreadsPerBlock}}, runner.upload(operands_for(family)),
                table, kCases);
  return runner.download(table);
}

// Whether a row must be the same in code for sm_90 and for the requested architecture.
bool is_portable(std::string_view row) {
  const unsigned sm = requested_sm();
  if (row.starts_with("SINCE_SM80")) return sm >= 80;
  if (row.starts_with("SINCE_SM86")) return sm >= 86;
  if (row.starts_with("SINCE_SM89")) return sm >= 89;
  if (row.starts_with("SINCE_SM90")) return sm >= 90;
  if (row.starts_with("__double2bfloat16")) return sm >= 90;          // the library's substitute drops a NaN's payload
  if (row.starts_with("shared as<__nv_bfloat162>")) return sm >= 90;  // ptxas 13.0 adds a wrong register from sm_90 on
  return true;
}

void compare_tables(const Family& family, const Column& actual, const Column& expected,
                    bool (*agree)(uint64_t, uint64_t)) {
  constexpr size_t kExamples = 12;
  const Column operands = operands_for(family);
  for (size_t row = 0; row < family.rows.size(); ++row) {
    if (!is_portable(family.rows[row])) continue;
    std::vector<size_t> wrong;
    for (size_t i = 0; i < kCases; ++i) {
      if (!agree(actual[row * kCases + i], expected[row * kCases + i])) wrong.push_back(i);
    }
    std::string examples;
    for (size_t at = 0; at < wrong.size(); at += divide_up(wrong.size(), kExamples)) {
      const size_t i = wrong[at];
      examples +=
          fmt::format("\n  case {}: {:x}, {:x}, {:x} gives {:x}, not {:x}", i, operands[i], operands[kCases + i],
                      operands[2 * kCases + i], actual[row * kCases + i], expected[row * kCases + i]);
    }
    CHECK_MESSAGE(wrong.size() == size_t{0}, fmt::format("{}: {}{}", family.kernel, family.rows[row], examples));
  }
}

bool identical(uint64_t a, uint64_t b) { return a == b; }

bool close_as_floats(uint64_t a, uint64_t b) {
  const float x = std::bit_cast<float>(static_cast<uint32_t>(a)), y = std::bit_cast<float>(static_cast<uint32_t>(b));
  return a == b || (std::isnan(x) && std::isnan(y)) || std::abs(x - y) <= 1e-6 + 1e-3 * std::abs(y);
}

Column simulate(const Family& family, std::string_view build, unsigned sm = 90) {
  return evaluate(simulator::open({.seed = 1, .strict = true, .sm = sm}), family, build);
}

}  // namespace

TEST_CASE("the simulator agrees with the GPU" * doctest::skip(std::getenv("TEST_DEVICE") == nullptr) *
          doctest::description("needs TEST_DEVICE=gpu")) {
  REQUIRE(requested_gpu());
  for (const std::string_view build : kBuilds) {
    INFO(std::string(build));
    for (const Family& family : kExactFamilies) {
      const Column table = evaluate(requested_gpu(), family, build);
      MESSAGE(fmt::format("digest of {}: {}", family.kernel, digest(table)));
      compare_tables(family, simulate(family, build), table, identical);
    }
    compare_tables(kUniformFamily, simulate(kUniformFamily, build), evaluate(requested_gpu(), kUniformFamily, build),
                   identical);
    const Family& family = kApproximateFamily;
    compare_tables(family, simulate(family, build), evaluate(requested_gpu(), family, build), close_as_floats);
  }
}

TEST_CASE("another architecture's code gives the results of sm_90's" * doctest::skip(requested_sm() == 90) *
          doctest::description("needs TEST_ARCH")) {
  for (const std::string_view build : kBuilds) {
    INFO(std::string(build));
    const auto compare = [&](const Family& family, bool (*agree)(uint64_t, uint64_t)) {
      compare_tables(family, simulate(family, build, requested_sm()), simulate(family, build), agree);
    };
    for (const Family& family : kExactFamilies) compare(family, identical);
    compare(kUniformFamily, identical);
    compare(kApproximateFamily, close_as_floats);
  }
}

TEST_CASE("the simulator gives the results that an H100 gave" * doctest::skip(!kDigestsApply) *
          doctest::description("needs the compiler that the digests were recorded with")) {
  for (size_t family = 0; family < std::size(kExactFamilies); ++family) {
    for (size_t build = 0; build < std::size(kBuilds); ++build) {
      INFO(fmt::format("{} at -{}", kExactFamilies[family].kernel, kBuilds[build]));
      CHECK(digest(simulate(kExactFamilies[family], kBuilds[build])) == kH100Digests[family][build]);
    }
  }
}

}  // namespace warpstop::test
