#pragma once

#include <random>

#include "runtime/cuda/device/cuda_device.h"
#include "runtime/simulator/simulator.h"
#include "tests/unit/test_data.h"
#include "tests/unit/test_device.h"

namespace warpstop::test {

/// A launch of a kernel with the corpus's signature, (const unsigned* in, unsigned* out, int n).
struct Trial {
  static constexpr size_t kWords = 4096;

  Trial(std::string_view cubin, std::string kernel, LaunchShape shape = {{2}, {64}},
        const simulator::Options& options = {.seed = 1})
      : device(on_gpu() ? device::open_gpu(0) : simulator::open(options)),
        in(device, 4 * kWords),
        out(device, 4 * kWords) {
    std::vector<uint32_t> words(kWords);
    std::mt19937 random(1);
    for (uint32_t& word : words) word = random();
    device->write(in.start(), std::as_bytes(std::span(words)));
    device->fill(out.range(), 0);
    launch = {device, device->load(load_cubin(cubin)), std::move(kernel), shape};
    append(launch.parameters, bytes_of(std::array{in.start(), out.start(), uint64_t{2}}));
    launch.parameters.resize(launch.module->cubin()->kernel(launch.kernel).parameter_size);
  }

  std::shared_ptr<device::Device> device;
  device::Buffer in, out;
  device::Launch launch;
};

}  // namespace warpstop::test
