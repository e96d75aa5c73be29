#pragma once

#include <functional>

#include "runtime/preempt/verify.h"
#include "tests/unit/kernel_runner.h"

namespace warpstop::test {

/// The GPU if TEST_DEVICE is `gpu`, and otherwise null.
std::shared_ptr<device::Device> requested_gpu();

/// The architecture that TEST_ARCH names, such as 86; by default 90.
unsigned requested_sm();
std::shared_ptr<const cubin::Cubin> load_textbook(unsigned sm, std::string_view file, std::string_view build);

/// A table of results in a few characters, to compare with one that a GPU gave.
std::string digest(const std::vector<uint64_t>& table);

/// One run of a test on one device. Its inputs are the same on every device.
class Trial : public KernelRunner {
 public:
  using KernelRunner::KernelRunner;

  /// Whole numbers below `limit`, times `scale`. With a power of two for that, most arithmetic on them is exact.
  template <typename T>
  std::vector<T> random(size_t count, uint32_t limit, double scale = 1) {
    std::vector<T> values(count);
    for (T& value : values) value = static_cast<T>(next_random() % limit * scale);
    return values;
  }

  /// Checks an array against the host's result, and keeps its bytes to compare the devices.
  template <typename T>
  void expect(DeviceArray<T> array, const std::vector<T>& expected, double tolerance = 0) {
    const std::vector<T> actual = download(array);
    append(exact_output_, std::as_bytes(std::span(actual)));
    compare({actual.begin(), actual.end()}, {expected.begin(), expected.end()}, tolerance);
  }
  /// For results of approximate instructions, whose last bits differ between the devices.
  void expect_near(DeviceArray<float> array, const std::vector<float>& expected);

  const Bytes& exact_output() const { return exact_output_; }

 private:
  uint32_t next_random();
  static void compare(const std::vector<double>& actual, const std::vector<double>& expected, double tolerance);

  uint64_t random_state_ = 1;
  Bytes exact_output_;
};

/// Runs a test on the optimized and the debug build of a kernel file: on the strict simulator under several seeds, and
/// on the GPU if that was requested. All runs of a build must give the same bytes.
void on_each_build(std::string_view file, const std::function<void(Trial&)>& test);

/// A way to run a launch: it stops and resumes at so many instructions in turn, and checks that no result changes.
template <uint32_t kSites>
void run_verified(const device::Launch& launch) {
  const preempt::VerifyReport report = preempt::verify(launch, {.sample = kSites});
  INFO(launch.kernel, ": ", report.reason);
  CHECK(report.verdict == preempt::VerifyReport::Verdict::kSame);
  CHECK(report.reached >= 20);
}

/// The results of `f(0)` to `f(count - 1)`.
template <typename T>
std::vector<T> tabulate(int count, const std::function<double(int)>& f) {
  std::vector<T> values(count);
  for (int i = 0; i < count; ++i) values[i] = static_cast<T>(f(i));
  return values;
}

/// `f(0)` + ... + `f(count - 1)`.
double sum_of(int count, const std::function<double(int)>& f);

}  // namespace warpstop::test
