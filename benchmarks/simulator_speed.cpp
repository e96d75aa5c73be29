// How many warp instructions the simulator runs in a second of CPU time, on textbook kernels.

#include <ctime>

#include "runtime/simulator/simulator.h"
#include "support/files.h"

namespace warpstop {
namespace {

constexpr double kGoal = 5e6, kSecondsEach = 0.5;
constexpr uint64_t kArrayBytes = 1 << 20;

/// A kernel that takes some arrays, and then perhaps a size.
struct Workload {
  const char* file;
  const char* kernel;
  LaunchShape shape;
  unsigned arrays;
  int size;
};

constexpr Workload kWorkloads[] = {
    {"algebra", "vector_add", {{64}, {256}}, 3, 64 * 256},
    {"algebra", "tiled_product", {{4, 4}, {16, 16}}, 3, 64},
    {"primitives", "tree_sum", {{64}, {256}, 1024}, 2, 0},
    {"primitives", "histogram", {{8}, {256}}, 2, 1 << 16},
    {"science", "mandelbrot", {{4, 4}, {16, 16}}, 1, 64},
    {"science", "n_body", {{2}, {128}, 2048}, 2, 256},
    {"library", "cub_sort", {{1}, {64}}, 1, 0},
};

double cpu_seconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

double instructions_per_second(const Workload& workload, std::string_view build) {
  const auto data = std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path() / "test-data";
  const auto cubin = cubin::Cubin::parse(read_file(data / fmt::format("textbook/{}.{}.cubin", workload.file, build)));
  const auto device = simulator::open();
  device::Launch launch{device, device->load(cubin), workload.kernel, workload.shape};
  for (unsigned i = 0; i < workload.arrays; ++i) {
    const device::Address array = device->allocate(kArrayBytes);
    device->fill({array, kArrayBytes}, 0x3f);  // about 0.75, as floats
    append(launch.parameters, bytes_of(array));
  }
  if (workload.size != 0) append(launch.parameters, bytes_of(workload.size));
  const double start = cpu_seconds();
  while (cpu_seconds() - start < kSecondsEach) device::run_untouched(launch);
  return static_cast<double>(simulator::executed_instructions(*device)) / (cpu_seconds() - start);
}

bool report() {
  fmt::print("Millions of warp instructions a second, on one core\n{:16}{:>8}{:>8}\n", "kernel", "-O3", "-G");
  double seconds_per_instruction = 0;
  for (const Workload& workload : kWorkloads) {
    const double optimized = instructions_per_second(workload, "O3"), debug = instructions_per_second(workload, "G");
    fmt::print("{:16}{:8.1f}{:8.1f}\n", workload.kernel, optimized / 1e6, debug / 1e6);
    seconds_per_instruction += (1 / optimized + 1 / debug) / (2 * std::size(kWorkloads));
  }
  fmt::print("harmonic mean: {:.1f} (the goal is {:.0f})\n", 1e-6 / seconds_per_instruction, kGoal / 1e6);
  return 1 / seconds_per_instruction >= kGoal;
}

}  // namespace
}  // namespace warpstop

int main() {
  try {
    return warpstop::report() ? 0 : 1;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 2;
  }
}
