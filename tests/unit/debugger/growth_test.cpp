// What stops cost in a large grid, counted in the instructions that the simulator executes.

#include <doctest/doctest.h>

#include <algorithm>

#include "tests/unit/debugger/service_fixture.h"

namespace warpstop::commands {
namespace {

/// A launch of `straight` over many blocks.
struct LargeGrid : ServiceFixture {
  explicit LargeGrid(uint32_t blocks) : out(straight.gpu, uint64_t{blocks} * 32 * sizeof(int)) {
    straight.gpu->fill(out.range(), 0);
    straight.launch.shape.grid = {blocks};
    const device::Address address = out.start();
    straight.launch.parameters.clear();
    append(straight.launch.parameters, bytes_of(address));
    load(1);
  }

  uint64_t work() const { return simulator::executed_instructions(*straight.gpu); }
  Bytes results() const {
    Bytes bytes(out.range().size);
    straight.gpu->read(out.start(), bytes);
    return bytes;
  }

  StraightLaunch straight{cubin};
  device::Buffer out;
};

uint64_t work_of_silent_stops(uint32_t blocks) {
  LargeGrid grid(blocks), plain(blocks);
  grid.execute("break straight");
  for (const char* line : {"commands", "silent", "continue", "end"}) REQUIRE(grid.execute(line).ok());
  CHECK(grid.start(grid.straight).get());
  CHECK(grid.execute("info breakpoints").text.find(std::to_string(32 * blocks)) != std::string::npos);
  device::run_untouched(plain.straight.launch);
  CHECK(grid.results() == plain.results());
  return grid.work();
}

uint64_t work_of_steps(uint32_t blocks) {
  LargeGrid grid(blocks);
  grid.execute("tbreak straight");
  std::future<bool> ended = grid.start(grid.straight);
  while (!grid.service.stopped()) grid.told();
  for (const char* step : {"next", "stepi", "stepi"}) CHECK(grid.execute(step).ok());
  const uint64_t work = grid.work();
  grid.execute("kill");
  ended.wait();
  return work;
}

}  // namespace

TEST_CASE("a breakpoint that goes on by itself costs in proportion to the grid") {
  CHECK(work_of_silent_stops(900) < 3.3 * work_of_silent_stops(300));
}

TEST_CASE("steps cost in a large grid what they do in a small one") {
  CHECK(work_of_steps(100'000) < 2 * work_of_steps(1000));
}

}  // namespace warpstop::commands
