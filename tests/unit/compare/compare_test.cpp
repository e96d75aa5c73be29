#include <doctest/doctest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmath>

#include "runtime/compare/first_difference.h"
#include "runtime/simulator/simulator.h"
#include "tests/unit/test_data.h"

namespace warpstop::compare {
namespace {

template <typename T>
Difference differ(std::string_view type, const std::vector<T>& a, const std::vector<T>& b, double operands = 0) {
  return difference("x", Element::named(type), std::as_bytes(std::span(a)), std::as_bytes(std::span(b)), operands)
      .value();
}

/// A program on the simulator, whose launches are logged. The seed picks the garbage in its memory.
class LoggedProgram {
 public:
  LoggedProgram(std::string_view build, uint64_t seed)
      : device_(simulator::open({.seed = seed})),
        padding_(device_, seed << 20),
        module_(device_->load(test::load_cubin(fmt::format("snapshot/{}.cubin", build)))),
        symbols_(module_->cubin()) {}
  ~LoggedProgram() { close(file_); }

  device::Address garbage() { return device_->allocate(4 * kCount); }
  template <typename T>
  device::Address filled(T value) {
    const device::Address start = garbage();
    device_->write(start, std::as_bytes(std::span<const T>(std::vector(4 * kCount / sizeof value, value))));
    return start;
  }
  void offset(device::Address values) { run("_Z6offsetPf", {values}); }
  void multiply_add(device::Address a, device::Address b, device::Address out) {
    run("_Z12multiply_addPKfS0_Pf", {a, b, out});
  }
  /// It does not read what the pointer points to.
  void pass(device::Address pointer) { run("weigh", {pointer, garbage(), 0}); }
  static device::Address end_of(device::Address start) { return start + 4 * kCount; }
  device::Address variable(std::string_view name) { return module_->variable(name).value().start; }
  const LaunchLog& log() const { return log_; }

 private:
  static constexpr uint32_t kCount = 64;

  void run(const char* kernel, const std::vector<device::Address>& pointers) {
    device::Launch launch{device_, module_, kernel, {.block = {kCount / 2}}};
    append(launch.parameters, std::as_bytes(std::span(pointers)));
    REQUIRE(log_.run(launch, symbols_));
  }

  std::shared_ptr<device::Device> device_;
  device::Buffer padding_;  // so that addresses differ
  std::shared_ptr<device::Module> module_;
  symbols::Symbols symbols_;
  int file_ = memfd_create("log", 0);
  LaunchLog log_{fmt::format("/proc/self/fd/{}", file_)};
};

Comparison compare_runs(std::string_view second_build, const std::function<void(LoggedProgram&, bool second)>& host) {
  LoggedProgram first("O3", 1), second(second_build, 2);
  host(first, false);
  host(second, true);
  return compare_logs(first.log(), second.log());
}

}  // namespace

TEST_CASE("distances in ULPs") {
  CHECK(differ<float>("f32", {1}, {std::nextafter(1.0F, 0.0F)}).ulps == 1);
  CHECK(differ<float>("f32", {-0x1p-149F}, {0x1p-148F}).ulps == 3);
  CHECK(differ<double>("f64", {1}, {2}).ulps == uint64_t{1} << 52);
  CHECK(differ<uint16_t>("f16", {0x3c00}, {0x3c02}).values[1] == "1.0019531");
  CHECK(differ<uint16_t>("bf16", {0x3f80}, {0xbf80}).values[1] == "-1");
  CHECK(!differ<float>("f32", {1}, {NAN}).ulps);
  CHECK(!differ<int8_t>("i8", {1}, {-1}).ulps);
}

TEST_CASE("last bits are told from gross differences") {
  CHECK(differ<float>("f32", {100, 1e-6F}, {100.00001F, -1e-6F}).last_bits);
  CHECK(!differ<float>("f32", {0}, {1e-8F}).last_bits);
  CHECK(differ<float>("f32", {0}, {1e-8F}, 1).last_bits);
  CHECK(!differ<float>("f32", {1}, {INFINITY}).last_bits);
  CHECK(!differ<int>("i32", {1 << 30}, {(1 << 30) + 1}).last_bits);
  const Difference mixed = differ<float>("f32", {1, 1, 1, 1}, {1.0000001F, 1, 1.5F, 2});
  CHECK(std::tuple(mixed.last_bits, mixed.index, mixed.differing) == std::tuple(false, 2, 3));
}

TEST_CASE("an unknown type is told from the values") {
  CHECK(differ<float>("", {0.3F, 7}, {0.31F, 7}).element.name() == "f32");
  CHECK(differ<double>("", {0.1, 1.0 / 3}, {0.1 + 1e-16, 1.0 / 3 + 1e-16}).element.name() == "f64");
  CHECK(differ<int>("", {5, -7}, {6, -9}).element.name() == "i32");
}

TEST_CASE("garbage around results is no difference") {
  const Comparison found = compare_runs("G", [](LoggedProgram& program, bool) {
    program.multiply_add(program.filled(2.0F), program.filled(3.0F), program.garbage());
    program.offset(program.filled(1.0F));
  });
  CHECK(found.pairs == 2);
  CHECK(!found.first_difference);
}

TEST_CASE("the first launch whose inputs agree is reported") {
  const Comparison found = compare_runs("careless", [](LoggedProgram& program, bool second) {
    if (second) program.offset(program.filled(1.0F));
    program.multiply_add(program.filled(second ? 2.0F : 5.0F), program.filled(3.0F), program.garbage());
    program.offset(program.filled(1.0F));
  });
  REQUIRE(found.first_difference);
  CHECK(found.first_difference->number == 1);
  CHECK(found.first_difference->inputs_agree());
  CHECK(found.unpaired[1].size() == 1);
  CHECK(found.first_difference->launch.buffers[0].element == "f32");
}

TEST_CASE("a pointer to an array's end or to a variable is the same wherever those are") {
  LoggedProgram first("O3", 1), second("O3", 2);
  for (LoggedProgram* program : {&first, &second}) {
    for (const device::Address pointer : {LoggedProgram::end_of(program->filled(0)), program->variable("visits")}) {
      program->pass(pointer);
      program->pass(program->filled(pointer));
    }
  }
  const std::vector<LoggedLaunch> a = first.log().launches(), b = second.log().launches();
  REQUIRE(a.size() == 4);
  for (size_t launch = 0; launch < a.size(); launch += 2) {
    CHECK(a[launch].scalars == b[launch].scalars);
    CHECK(a[launch + 1].buffers[0].before.same_as(b[launch + 1].buffers[0].before));
  }
}

TEST_CASE("memory that was never written shows as an input") {
  for (const bool in_place : {false, true}) {
    const Comparison found = compare_runs("O3", [&](LoggedProgram& program, bool) {
      in_place ? program.offset(program.garbage())
               : program.multiply_add(program.garbage(), program.filled(3.0F), program.filled(0.0F));
    });
    REQUIRE(found.first_difference);
    CHECK(found.first_difference->input.value().buffer == "arg0");
  }
}

}  // namespace warpstop::compare
