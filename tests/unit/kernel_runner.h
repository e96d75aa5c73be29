#pragma once

#include <doctest/doctest.h>

#include <vector>

#include "runtime/device/device.h"
#include "tests/unit/test_data.h"

namespace warpstop::test {

/// An array on a device. As a kernel's argument it is a pointer.
template <typename T>
struct DeviceArray {
  device::Address address;
};

/// A cubin on a device, with the few lines of host code that a test needs to run its kernels.
class KernelRunner {
 public:
  using Run = void (*)(const device::Launch&);

  KernelRunner(std::shared_ptr<device::Device> device, std::shared_ptr<const cubin::Cubin> cubin,
               Run run = device::run_untouched)
      : device_(std::move(device)), module_(device_->load(std::move(cubin))), run_(run) {}

  device::Device& device() { return *device_; }
  device::Module& module() { return *module_; }

  template <typename T>
  DeviceArray<T> upload(const std::vector<T>& values) {
    const device::Buffer& buffer = *buffers_.emplace_back(new device::Buffer(device_, values.size() * sizeof(T)));
    device_->write(buffer.start(), std::as_bytes(std::span(values)));
    return {buffer.start()};
  }
  template <typename T>
  DeviceArray<T> filled(size_t count, T value = {}) {
    return upload(std::vector<T>(count, value));
  }
  template <typename T>
  std::vector<T> download(DeviceArray<T> array) {
    std::vector<T> values;
    for (const auto& buffer : buffers_) {
      if (buffer->start() == array.address) values.resize(buffer->range().size / sizeof(T));
    }
    REQUIRE(!values.empty());
    device_->read(array.address, std::as_writable_bytes(std::span(values)));
    return values;
  }

  /// Runs a kernel to its end. Each argument must have the size of its parameter.
  template <typename... Arguments>
  void launch(const std::string& kernel, const LaunchShape& shape, const Arguments&... arguments) {
    run_({device_, module_, kernel, shape, pack(kernel, {bytes_of(arguments)...})});
  }

 private:
  Bytes pack(const std::string& name, const std::vector<ByteView>& arguments) {
    const cubin::Kernel kernel = module_->cubin()->kernel(name);
    REQUIRE(arguments.size() == kernel.parameters.size());
    Bytes packed(kernel.parameter_size);
    for (size_t i = 0; i < arguments.size(); ++i) {
      REQUIRE(arguments[i].size() == kernel.parameters[i].size);
      std::memcpy(&packed[kernel.parameters[i].offset], arguments[i].data(), arguments[i].size());
    }
    return packed;
  }

  std::shared_ptr<device::Device> device_;
  std::shared_ptr<device::Module> module_;
  Run run_;
  std::vector<std::unique_ptr<device::Buffer>> buffers_;
};

}  // namespace warpstop::test
