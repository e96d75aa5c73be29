#include <doctest/doctest.h>

#include "instrumentation/sass/decode.h"
#include "runtime/preempt/cache.h"
#include "runtime/preempt/scratch_buffers.h"
#include "tests/unit/preempt/fixture.h"

namespace warpstop::preempt {
namespace {

using namespace std::chrono_literals;
using test::Trial;

Bytes output_of(const Trial& trial) {
  Bytes bytes(trial.out.range().size);
  trial.device->read(trial.out.start(), bytes);
  return bytes;
}

/// Leaves the output as it was before.
Bytes plain_output(const Trial& trial) {
  device::run_untouched(trial.launch);
  Bytes bytes = output_of(trial);
  trial.device->fill(trial.out.range(), 0);
  return bytes;
}

void set_trips(Trial& trial, int32_t trips) { std::memcpy(&trial.launch.parameters[16], &trips, sizeof trips); }

TEST_SUITE("any-device") {
  TEST_CASE("a kernel resumes exactly from a save area that has not been to the host") {
    struct Case {
      const char *file, *kernel;
      LaunchShape shape = {{1}, {64}};
    };
    for (const Case& one : {Case{"divergence.O3", "goto_out_of_loops"},
                            {"divergence.O3", "jump_table"},
                            {"warps.O3", "syncwarp_from_two_branches"},
                            {"warps.G", "shuffle_from_two_branches"},
                            {"calls.O3", "divergent_recursion"},
                            {"blocks.O3", "barrier_after_exits", {{2}, {128}}},
                            {"shapes.O3", "many_blocks", {{30}, {32}}}}) {
      CAPTURE(one.kernel);
      const Trial trial(fmt::format("corpus/{}.cubin", one.file), one.kernel, one.shape, {.seed = 0, .strict = true});
      const Bytes wanted = plain_output(trial);
      Execution execution(trial.launch, {.scrub = true});
      // The slice makes room for blocks that start later, and is itself never reached.
      Plan plan{.filter = {.lanes = 0x00410020}, .slice = 1h, .skipped_stops = UINT32_MAX};
      const std::vector<cubin::CodeAddress> addresses = execution.trap_addresses();
      for (size_t i = 1; i < addresses.size(); i += 3)
        plan.traps.push_back({.address = addresses[i], .filtered = true});
      // A stop that went through the host would be reported. Only blocks that start out of order may need that.
      Outcome outcome = execution.run(plan, nullptr);
      CHECK((outcome.finished || one.shape.grid.x > 2));
      while (!outcome.finished) outcome = execution.run(plan, nullptr);
      CHECK(output_of(trial) == wanted);
    }
  }

  TEST_CASE("a sliced kernel goes on by itself, to the plain run's result") {
    Trial trial("corpus/shapes.O3.cubin", "hot_loop", {{12}, {64}}, {.seed = 0});
    set_trips(trial, test::on_gpu() ? 5'000'000 : 5000);
    const Bytes wanted = plain_output(trial);
    Execution execution(trial.launch);
    CHECK(execution.run({.slice = 1us}, nullptr).finished);
    CHECK(execution.residency().slices > 0);
    CHECK(output_of(trial) == wanted);
  }

  TEST_CASE("a trap that is hit after many slices still stops the kernel") {
    Trial trial("corpus/shapes.O3.cubin", "hot_loop", {{2}, {64}});
    set_trips(trial, test::on_gpu() ? 5'000'000 : 20000);
    const Bytes wanted = plain_output(trial);
    Execution execution(trial.launch);
    Plan plan{.slice = 1us};
    for (const cubin::CodeAddress address : execution.trap_addresses()) {
      const rewrite::KernelCode code = execution.code();
      if (sass::kind_of(code.at(*code.offset_of(address))) == sass::Kind::kExit) plan.traps.push_back({address});
    }
    size_t hits = 0;
    for (Outcome outcome; !outcome.finished; hits += outcome.hits.size()) outcome = execution.run(plan, nullptr);
    CHECK(hits == 2 * 64);
    CHECK(execution.residency().slices > 0);
    CHECK(output_of(trial) == wanted);
  }

  TEST_CASE("a later launch reuses what was prepared, unless its module's variables are elsewhere") {
    Trial trial("corpus/variables.O3.cubin", "device_variables");
    const Bytes wanted = plain_output(trial);
    Cache cache;
    const auto debug = [&] {
      trial.device->fill(trial.out.range(), 0);
      Execution execution(trial.launch, {.cache = &cache});
      REQUIRE(execution.run({}, nullptr).finished);
      return &execution.code().spec();
    };
    const rewrite::ShadowSpec* first = debug();
    CHECK(debug() == first);

    const std::shared_ptr<device::Module> old = trial.launch.module;
    trial.launch.module = trial.device->load(old->cubin());
    CHECK(debug() != first);
    CHECK(output_of(trial) == wanted);

    const size_t held = trial.device->allocations().size();
    CHECK(Execution(trial.launch, {.cache = &cache}).program_allocations().size() == 2);
    cache.forget(trial.device);
    CHECK(held > 2);
    CHECK(trial.device->allocations().size() == 2);
  }
}

TEST_CASE("pieces that are enough for several threads reach their places, and come back") {
  constexpr uint64_t kSize = 100'000;
  const std::shared_ptr<device::Device> device = simulator::open();
  ScratchBuffers scratch(device);
  const device::Address start = scratch.reserve(ScratchBuffers::Use::kSlots, 200 * kSize);
  std::vector<device::Address> pieces;
  for (unsigned i = 0; i < 200; i += i % 7 == 0 ? 2 : 1) pieces.push_back(start + i * kSize);
  scratch.write(pieces, kSize, [](size_t piece, std::span<std::byte> bytes) {
    std::memset(bytes.data(), static_cast<int>(piece), bytes.size());
  });
  std::vector<Bytes> read(pieces.size());
  scratch.read(pieces, kSize, [&](size_t piece, ByteView bytes) { append(read[piece], bytes); });
  for (size_t piece = 0; piece < pieces.size(); ++piece) {
    Bytes there(kSize);
    device->read(pieces[piece], there);
    CHECK(std::memcmp(there.data(), Bytes(kSize, static_cast<std::byte>(piece)).data(), kSize) == 0);
    CHECK(std::memcmp(there.data(), read[piece].data(), kSize) == 0);
  }
}

}  // namespace
}  // namespace warpstop::preempt
