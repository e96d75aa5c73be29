#include "tests/textbook/textbook.h"

#include <cmath>
#include <map>

#include "runtime/cuda/device/cuda_device.h"
#include "runtime/simulator/simulator.h"
#include "tests/textbook/checked.h"
#include "tests/unit/test_device.h"

namespace warpstop::test {

std::shared_ptr<device::Device> requested_gpu() {
  static const auto gpu = on_gpu() ? device::open_gpu(0) : nullptr;
  return gpu;
}

unsigned requested_sm() {
  const char* sm = std::getenv("TEST_ARCH");
  return sm == nullptr ? 90 : std::stoul(sm);
}

std::shared_ptr<const cubin::Cubin> load_textbook(unsigned sm, std::string_view file, std::string_view build) {
  static std::map<std::string, std::shared_ptr<const cubin::Cubin>> cubins;
  const std::string name =
      fmt::format("{}textbook/{}.{}.cubin", sm == 90 ? "" : fmt::format("sm_{}/", sm), file, build);
  if (!cubins.contains(name)) cubins[name] = load_cubin(name);
  return cubins[name];
}

std::string digest(const std::vector<uint64_t>& table) {
  uint64_t mixed = 0;
  for (const uint64_t value : table) {
    mixed = (mixed ^ value) * 0x9e3779b97f4a7c15 + 1;
    mixed ^= mixed >> 29;
  }
  return fmt::format("{:#018x}", mixed);
}

uint32_t Trial::next_random() {
  random_state_ = random_state_ * 6364136223846793005 + 1442695040888963407;
  return random_state_ >> 32;
}

void Trial::expect_near(DeviceArray<float> array, const std::vector<float>& expected) {
  const std::vector<float> actual = download(array);
  compare({actual.begin(), actual.end()}, {expected.begin(), expected.end()}, 1e-4);
}

void Trial::compare(const std::vector<double>& actual, const std::vector<double>& expected, double tolerance) {
  REQUIRE(actual.size() == expected.size());
  for (size_t i = 0; i < actual.size(); ++i) {
    if (std::abs(actual[i] - expected[i]) <= tolerance * std::max(0.01, std::abs(expected[i]))) continue;
    FAIL(fmt::format("element {} is {}, not {}", i, actual[i], expected[i]));
  }
}

void on_each_build(std::string_view file, const std::function<void(Trial&)>& test) {
  const unsigned sm = requested_sm();
  const bool checked = requested_catch() != nullptr;
  for (const char* build : {"O3", "G"}) {
    std::optional<Bytes> first;
    const auto run_on = [&](const std::string& place, std::shared_ptr<device::Device> device) {
      INFO(fmt::format("{} at -{} on {}", file, build, place));
      Trial trial(std::move(device), load_textbook(sm, file, build), checked ? run_checked : device::run_untouched);
      test(trial);
      if (!first) first = trial.exact_output();
      const bool same_bytes_as_first_run = trial.exact_output() == *first;
      CHECK(same_bytes_as_first_run);
    };
    for (uint64_t seed = 0; seed < (checked ? 1 : 4); ++seed) {
      run_on(fmt::format("the simulator, seed {}", seed), simulator::open({.seed = seed, .strict = true, .sm = sm}));
    }
    if (requested_gpu()) run_on("the GPU", requested_gpu());
  }
}

double sum_of(int count, const std::function<double(int)>& f) {
  double sum = 0;
  for (int i = 0; i < count; ++i) sum += f(i);
  return sum;
}

}  // namespace warpstop::test
