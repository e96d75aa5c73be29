// Checks one batch of generated kernels on one device: their results against the host's, and then `verify`.
// It is one process for the whole batch, because a CUDA context takes longer to make than a kernel takes to check.
#include <fstream>
#include <iterator>
#include <sstream>

#include "runtime/cuda/device/cuda_device.h"
#include "runtime/preempt/verify.h"
#include "runtime/simulator/simulator.h"
#include "support/files.h"

namespace warpstop {
namespace {

using Words = std::vector<uint32_t>;

struct Kernel {
  std::string name;
  LaunchShape shape;
  Words expected;
};

/// What host.cpp wrote.
struct Batch {
  Words input;
  std::vector<Kernel> kernels;
};

Words rest_of(std::istringstream& line) { return {std::istream_iterator<uint32_t>(line), {}}; }

Batch read_batch(const char* path) {
  Batch batch;
  std::ifstream file(path);
  for (std::string text; std::getline(file, text);) {
    std::istringstream line(text);
    if (batch.input.empty()) {
      batch.input = rest_of(line);
      continue;
    }
    Kernel& kernel = batch.kernels.emplace_back();
    line >> kernel.name >> kernel.shape.grid.x >> kernel.shape.block.x;
    kernel.expected = rest_of(line);
  }
  if (batch.kernels.empty()) throw Error("{} names no kernel", path);
  return batch;
}

/// A kernel with its buffers. Its checks throw an Error that says what is wrong.
class Trial {
 public:
  Trial(const std::shared_ptr<device::Device>& device, std::shared_ptr<device::Module> module, const Words& input,
        const Kernel& kernel)
      : expected_(kernel.expected), in_(device, input.size() * 4), out_(device, expected_.size() * 4) {
    const device::Address pointers[] = {in_.start(), out_.start()};
    const ByteView parameters = std::as_bytes(std::span(pointers));
    launch_ = {device, std::move(module), kernel.name, kernel.shape, {parameters.begin(), parameters.end()}};
    device->write(in_.start(), std::as_bytes(std::span(input)));
  }

  void check_plain_run() {
    launch_.device->fill(out_.range(), 0);
    device::run_untouched(launch_);
    check_output("a plain run");
  }

  preempt::VerifyReport check_verify(const preempt::VerifyRequest& request) {
    launch_.device->fill(out_.range(), 0);
    preempt::VerifyReport report = preempt::verify(launch_, request);
    std::string problems = report.reason;
    for (const auto& [site, what] : report.differences) {
      problems += fmt::format("\n  stopping at section {} +{:#x}: {}", site.section, site.offset, what);
    }
    if (report.verdict != preempt::VerifyReport::Verdict::kSame) throw Error("verify: {}", problems);
    if (report.stops == 0) throw Error("verify reached none of {} sites", report.sites);
    check_output("verify");
    return report;
  }

 private:
  void check_output(const char* after) {
    Words got(expected_.size());
    launch_.device->read(out_.start(), std::as_writable_bytes(std::span(got)));
    for (size_t i = 0; i < got.size(); ++i) {
      if (got[i] != expected_[i])
        throw Error("after {}, out[{}] is {}; the host has {}", after, i, got[i], expected_[i]);
    }
  }

  Words expected_;
  device::Buffer in_, out_;
  device::Launch launch_;
};

/// True if all pass. With a sample of 0 it checks only their results.
bool check_batch(const Batch& batch, const std::shared_ptr<device::Device>& device,
                 std::shared_ptr<const cubin::Cubin> cubin, const preempt::VerifyRequest& request) {
  const auto module = device->load(std::move(cubin));
  unsigned failed = 0, reached = 0, stops = 0;
  for (const Kernel& kernel : batch.kernels) {
    fmt::print("{}: ", kernel.name);
    std::fflush(stdout);  // so that a hang shows where it is
    try {
      Trial trial(device, module, batch.input, kernel);
      trial.check_plain_run();
      const auto report = request.sample == 0U ? preempt::VerifyReport{} : trial.check_verify(request);
      reached += report.reached;
      stops += report.stops;
      fmt::print("ok\n");
    } catch (const Error& error) {
      fmt::print("{}\n", error.what());
      ++failed;
    }
  }
  fmt::print("{} kernels, {} failed, {} sites reached, {} stops\n", batch.kernels.size(), failed, reached, stops);
  return failed == 0;
}

}  // namespace
}  // namespace warpstop

int main(int argc, char** argv) try {
  using namespace warpstop;
  if (argc != 6) throw Error("usage: check_generated FILE.expected FILE.cubin sim|GPU SEED SAMPLE");
  const preempt::VerifyRequest request{.sample = std::stoul(argv[5]), .seed = std::stoull(argv[4])};
  const auto cubin = cubin::Cubin::parse(read_file(argv[2]));
  const auto device = argv[3] == std::string_view("sim")
                          ? simulator::open({.seed = request.seed, .strict = true, .sm = cubin->sm()})
                          : device::open_gpu(std::stoi(argv[3]));
  return check_batch(read_batch(argv[1]), device, cubin, request) ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
