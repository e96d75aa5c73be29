// warpstop-self-test GPU|sim SM [SITES]: stops and resumes a few kernels, and prints a verdict as its last line.
// runtime/preempt/self_test.h says who runs it, and why.

#include <sys/prctl.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <random>

#include "runtime/cuda/device/cuda_device.h"
#include "runtime/preempt/self_test.h"
#include "runtime/preempt/verify.h"
#include "runtime/simulator/simulator.h"
#include "support/words.h"

// kernels.cu, optimized and with -G, for each architecture; then asynchrony.cu. Each cubin comes after its size.
asm(".pushsection .rodata\n"
    "warpstop_test_cubins:\n"
    ".irp name, " WARPSTOP_CUBIN_NAMES
    "\n"
    ".long 2f - 1f\n"
    "1: .incbin \"" WARPSTOP_CUBIN_FOLDER
    "/\\name\\().cubin\"\n"
    "2:\n"
    ".endr\n"
    "warpstop_test_cubins_end:\n"
    ".popsection");
extern "C" __attribute__((visibility("hidden"))) const std::byte warpstop_test_cubins[], warpstop_test_cubins_end[];

namespace warpstop {
namespace {

using preempt::SelfTestVerdict;
using Result = SelfTestVerdict::Result;
using Cubins = std::vector<std::shared_ptr<const cubin::Cubin>>;

constexpr uint32_t kUsualSites = 24;
constexpr size_t kWords = 256;

/// Those for the latest architecture that the card runs.
Cubins cubins_for(unsigned sm) {
  Cubins best;
  unsigned latest = 0;
  for (ByteReader all({warpstop_test_cubins, warpstop_test_cubins_end}, "self-test"); !all.at_end();) {
    const ByteView image = all.take(all.read<uint32_t>());
    auto cubin = cubin::Cubin::parse(Bytes(image.begin(), image.end()));
    if (!preempt::card_runs(sm, cubin->sm())) continue;
    latest = std::max(latest, cubin->sm());
    best.push_back(std::move(cubin));
  }
  std::erase_if(best, [&](const auto& cubin) { return cubin->sm() != latest; });
  if (best.empty()) throw Error("sm_{} is not supported", sm);
  return best;
}

LaunchShape shape_for(std::string_view kernel) {
  if (kernel == "clusters") return {.grid{2}, .block{64}, .cluster{2}};
  return {{2}, {kernel == "register_limits" ? 384U : 64U}};
}

class Tester {
 public:
  Tester(std::shared_ptr<device::Device> device, uint32_t sites)
      : device_(std::move(device)), in_(device_, 4 * kWords), out_(device_, 4 * kWords), sites_(sites) {
    std::array<uint32_t, kWords> words{};
    std::ranges::generate(words, std::mt19937(1));
    device_->write(in_.start(), bytes_of(words));
    device_->fill(out_.range(), 0);
  }

  SelfTestVerdict run(const Cubins& cubins) {
    for (const auto& cubin : cubins) {
      const bool asynchronous = cubin->find_symbol("copies") != nullptr;
      const Result failure = asynchronous ? Result::kPartlyPassed : Result::kFailed;
      for (const cubin::Symbol* kernel : cubin->kernel_symbols()) {
        const std::string name = fmt::format("{}{}", kernel->name, cubin->find_section(".debug_info") ? " (-G)" : "");
        // After a hang, this is the last line. Once the first part has passed it is a verdict too.
        std::puts(
            (asynchronous ? SelfTestVerdict{failure, "it got as far as " + name}.line() : "testing " + name).c_str());
        std::fflush(stdout);
        if (const auto fault = find_fault(cubin, kernel->name)) return {failure, fmt::format("{}: {}", name, *fault)};
      }
    }
    return {Result::kPassed, fmt::format("{} stops at {} instructions changed no result", stops_, reached_)};
  }

 private:
  std::optional<std::string> find_fault(const std::shared_ptr<const cubin::Cubin>& cubin, std::string_view kernel) try {
    device::Launch launch{device_, device_->load(cubin), std::string(kernel), shape_for(kernel)};
    append(launch.parameters, bytes_of(std::array{in_.start(), out_.start()}));
    const preempt::VerifyReport report = preempt::verify(launch, {.sample = sites_});
    stops_ += report.stops;
    reached_ += report.reached;
    if (!report.differences.empty()) {
      return fmt::format("after a stop at {:#x}, {}", report.differences[0].site.offset, report.differences[0].what);
    }
    if (report.verdict != preempt::VerifyReport::Verdict::kSame) return report.reason;
    if (report.reached == 0) return "no breakpoint took effect";
    return std::nullopt;
  } catch (const device::Fault& fault) {
    return fault.what();
  }

  std::shared_ptr<device::Device> device_;
  device::Buffer in_, out_;
  uint32_t sites_, stops_ = 0, reached_ = 0;
};

std::shared_ptr<device::Device> open_card(std::string_view which, unsigned sm) {
  if (which == "sim") return simulator::open({.seed = 1, .strict = true, .sm = sm});
  auto gpu = device::open_gpu(static_cast<int>(parse_number(which, "a GPU", INT32_MAX)));
  if (gpu->describe().sm != sm) throw Error("GPU {} is an sm_{}, not an sm_{}", which, gpu->describe().sm, sm);
  return gpu;
}

SelfTestVerdict self_test(const std::vector<std::string_view>& arguments) {
  try {
    if (arguments.size() != 2 && arguments.size() != 3) throw Error("usage: warpstop-self-test GPU|sim SM [SITES]");
    const auto sm = static_cast<unsigned>(parse_number(arguments[1], "an architecture", UINT8_MAX));
    const uint32_t sites = arguments.size() == 3 ? parse_number(arguments[2], "a count", UINT32_MAX) : kUsualSites;
    return Tester(open_card(arguments[0], sm), sites).run(cubins_for(sm));
  } catch (const std::exception& error) {
    return {Result::kNotRun, error.what()};
  }
}

}  // namespace
}  // namespace warpstop

int main(int count, char** arguments) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);  // a kernel that hangs must not outlive whoever keeps the time
  setenv(warpstop::preempt::kSelfTestVariable, "never", 1);
  const warpstop::SelfTestVerdict verdict = warpstop::self_test({arguments + 1, arguments + count});
  std::puts(verdict.line().c_str());
  return verdict.result == warpstop::Result::kPassed ? 0 : 1;
}
