#include "runtime/preempt/self_test.h"

#include <doctest/doctest.h>

#include <fstream>

#include "instrumentation/sass/architecture.h"
#include "runtime/preempt/verify.h"
#include "support/child_process.h"
#include "tests/unit/preempt/fixture.h"

namespace warpstop::preempt {
namespace {

namespace fs = std::filesystem;
using Result = SelfTestVerdict::Result;
using Card = device::Device::Description;

struct Scratch {
  Scratch() {
    std::string pattern = fs::temp_directory_path() / "warpstop self-test XXXXXX";
    folder = mkdtemp(pattern.data());
    test = {folder / "tester", folder / "cache/warpstop"};
  }
  ~Scratch() { fs::remove_all(folder); }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  /// A stand-in for the program, which counts its runs.
  void write_tester(std::string_view script) const {
    std::ofstream(test.program) << "#!/bin/sh\necho >> \"$0.runs\"\n" << script << '\n';
    fs::permissions(test.program, fs::perms::owner_all);
  }
  uint64_t runs() const { return fs::file_size(folder / "tester.runs"); }

  fs::path folder;
  SelfTest test;
  Card card{.name = "A card", .sm = 86};
};

struct Variable {
  Variable(const char* variable, const std::string& value) : name(variable) { setenv(name, value.c_str(), 1); }
  ~Variable() { unsetenv(name); }
  Variable(const Variable&) = delete;
  Variable& operator=(const Variable&) = delete;

  const char* name;
};

TEST_CASE("the self-test passes on the simulator of each architecture") {
  for (const sass::Architecture& architecture : sass::architectures()) {
    const unsigned kernels = architecture.sm == 75 ? 6 : architecture.sm < 90 ? 7 : 10;
    const std::string text =
        run_child({{SelfTest::installed().program, "sim", std::to_string(architecture.sm), "4"}}).text;
    CHECK_MESSAGE(text.ends_with(fmt::format(" at {} instructions changed no result\n", 4 * kernels)), "sm_",
                  architecture.sm, ": ", text);
  }
}

TEST_CASE_FIXTURE(Scratch, "a verdict is cached for its card and build") {
  write_tester("echo passed: $1 $2");
  CHECK(test.verdict(card).line() == "passed: sim 86");
  CHECK(test.verdict(card).line() == "passed: sim 86");
  CHECK(runs() == 1);
  test.verdict({.name = "Another card", .sm = 86});
  CHECK(runs() == 2);

  write_tester("echo testing; echo failed: a wrong word");
  CHECK(test.verdict(card).result == Result::kFailed);
  CHECK(test.verdict(card).detail == "a wrong word");
  CHECK(runs() == 3);
  test.run(card);
  CHECK(runs() == 4);
}

TEST_CASE_FIXTURE(Scratch, "a spoilt or unwritable cache only costs another run") {
  write_tester("echo passed: all");
  test.verdict(card);
  std::ofstream(fs::directory_iterator(test.cache_folder)->path()) << "pas";
  CHECK(test.verdict(card).result == Result::kPassed);
  test.cache_folder = test.program / "below a file";
  CHECK(test.verdict(card).result == Result::kPassed);
  CHECK(runs() == 3);
}

TEST_CASE_FIXTURE(Scratch, "a test that hangs is killed, and has failed") {
  write_tester("exec sleep 1000");
  test.time_limit = std::chrono::milliseconds(50);
  CHECK(test.verdict(card).line().starts_with("failed: it did not end in time"));
}

TEST_CASE_FIXTURE(Scratch, "a test that could not run is not cached") {
  CHECK(test.verdict(card).line().starts_with("not run: cannot start"));
  write_tester("echo a library is missing >&2; exit 127");
  CHECK(test.verdict(card).line() == "not run: it ended with no verdict (a library is missing)");
  CHECK(!fs::exists(test.cache_folder));
}

TEST_CASE_FIXTURE(Scratch, "the test sees the same cards, but is not debugged itself") {
  const Variable cards("CUDA_VISIBLE_DEVICES", "3"), library("CUDA_INJECTION64_PATH", "x"),
      place("WARPSTOP_BREAK", "y");
  write_tester("echo passed: $CUDA_VISIBLE_DEVICES$CUDA_INJECTION64_PATH$WARPSTOP_BREAK");
  CHECK(test.run(card).detail == "3");
}

TEST_CASE("only a GPU that the project has not run on needs the test") {
  CHECK(needs_self_test({.sm = 86, .ordinal = 0}));
  CHECK(needs_self_test({.sm = 87, .ordinal = 0}));
  CHECK(needs_self_test({.sm = 103, .ordinal = 0}));
  CHECK(needs_self_test({.sm = 121, .ordinal = 0}));
  CHECK(!needs_self_test({.sm = 90, .ordinal = 0}));
  CHECK(!needs_self_test({.sm = 86}));
  const Variable mode(kSelfTestVariable, "never");
  CHECK(!needs_self_test({.sm = 86, .ordinal = 0}));
  CHECK_THROWS_WITH(parse_self_test_mode("of"), "expected auto, always or never");
}

TEST_CASE("from sm_100 on, code must be for the very card") {
  CHECK_NOTHROW(check_card({.sm = 89}, 80));
  CHECK_NOTHROW(check_card({.sm = 103}, 103));
  CHECK_NOTHROW(check_card({.sm = 121}, 121));
  CHECK_THROWS_AS(check_card({.sm = 103}, 100), Refusal);
  CHECK_THROWS_WITH_AS(check_card({.sm = 121}, 120),
                       "its code is for sm_120, which the driver rebuilds for this sm_121 card", Refusal);
}

TEST_CASE_FIXTURE(Scratch, "a card that partly passed is refused only what it failed") {
  const Variable mode(kSelfTestVariable, "always"), cache("XDG_CACHE_HOME", folder / "cache");
  card.sm = 90;
  REQUIRE(SelfTest::installed().run(card).result == Result::kPassed);
  std::ofstream(fs::directory_iterator(test.cache_folder)->path()) << "partly passed: it got as far as clusters\n";
  CHECK_NOTHROW(check_card(card, 90, false));
  CHECK_THROWS_AS(check_card(card, 90, true), Refusal);
}

TEST_CASE_FIXTURE(Scratch,
                  "after a failure a kernel is refused, and runs untouched" * doctest::test_suite("any-device")) {
  const Variable mode(kSelfTestVariable, "always"), cache("XDG_CACHE_HOME", folder / "cache");
  const test::Trial debugged("corpus/divergence.O3.cubin", "break_and_continue"),
      plain("corpus/divergence.O3.cubin", "break_and_continue");
  const SelfTestVerdict verdict = SelfTest::installed().run(debugged.device->describe());
  REQUIRE_MESSAGE(verdict.result == Result::kPassed, verdict.line());
  MESSAGE(verdict.line());
  std::ofstream(fs::directory_iterator(test.cache_folder)->path()) << "failed: a wrong word\n";

  const VerifyReport report = verify(debugged.launch, {.sample = 1});
  CHECK(report.verdict == VerifyReport::Verdict::kRefused);
  CHECK(report.reason ==
        fmt::format("the self-test of stop and resume failed on {}: a wrong word. `warpstop doctor` runs it again",
                    debugged.device->describe().name));
  device::run_untouched(plain.launch);
  const auto output_of = [](const test::Trial& trial) {
    Bytes bytes(trial.out.range().size);
    trial.device->read(trial.out.start(), bytes);
    return bytes;
  };
  CHECK(output_of(debugged) == output_of(plain));
}

}  // namespace
}  // namespace warpstop::preempt
