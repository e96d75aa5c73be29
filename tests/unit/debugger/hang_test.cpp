#include <doctest/doctest.h>

#include <array>
#include <chrono>
#include <thread>

#include "tests/unit/debugger/service_fixture.h"

namespace warpstop::commands {
namespace {

/// `spin` runs for ever under `catch hang`.
struct Hanging : ServiceFixture {
  Hanging() {
    load(1);
    execute("catch hang 0.4 in spin");
    spinner.launch.kernel = "spin";
    spinner.gpu->fill(flag.range(), 0);
    spinner.launch.parameters.clear();
    append(spinner.launch.parameters, bytes_of(std::array{flag.start(), spinner.buffer.start()}));
    ended = start(spinner);
  }
  ~Hanging() { execute("kill"); }

  /// Whether the hang is caught although something happens far more often than its limit. Only a failure takes long.
  bool is_caught_despite(const std::function<void()>& disturbance) {
    using namespace std::chrono_literals;
    for (int round = 0; round < 1000; ++round) {
      if (told().find("without ending") != std::string::npos) return true;
      disturbance();
      std::this_thread::sleep_for(10ms);
    }
    return false;
  }

  StraightLaunch spinner{cubin};
  device::Buffer flag{spinner.gpu, sizeof(int)};
  std::future<bool> ended;
};

}  // namespace

TEST_CASE_FIXTURE(Hanging, "the clock of catch hang runs on when a breakpoint changes") {
  CHECK(is_caught_despite([&] {
    execute("break straight");
    execute("clear straight");
  }));
}

TEST_CASE_FIXTURE(Hanging, "the clock of catch hang runs on through the stops of another device") {
  execute("break straight");
  for (const char* line : {"commands", "silent", "continue", "end"}) REQUIRE(execute(line).ok());
  const StraightLaunch other(cubin);
  std::future<bool> other_ended;
  CHECK(is_caught_despite([&] {
    // Once the hang has the focus, the other launch cannot be shown, and stays stopped.
    if (!other_ended.valid() || other_ended.wait_for(std::chrono::seconds(0)) == std::future_status::ready) {
      other_ended = start(other);
    }
  }));
  execute("kill");
}

}  // namespace warpstop::commands
