#include "runtime/cuda/driver/address_range.h"

#include <fstream>
#include <string>

#include "runtime/cuda/driver/launching.h"

namespace warpstop::driver {
namespace {

/// The driver reserves the addresses of device memory as mappings that cannot be read.
std::optional<std::pair<uint64_t, uint64_t>> readable_mapping(uint64_t address) {
  std::ifstream mappings("/proc/self/maps");
  uint64_t start = 0, end = 0;
  char dash = 0, readable = 0;
  for (std::string rest; mappings >> std::hex >> start >> dash >> end >> readable && std::getline(mappings, rest);) {
    if (address >= start && address < end && readable == 'r') return std::pair(start, end - start);
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::pair<uint64_t, uint64_t>> range_around(uint64_t address) {
  CUdeviceptr start = 0;
  size_t size = 0;
  if (CU_TRY(cuMemGetAddressRange, &start, &size, address) == CUDA_SUCCESS) return std::pair(start, size);
  CUdevice device = 0;
  CU(cuCtxGetDevice, &device);
  return attribute_of(device, CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS) != 0 ? readable_mapping(address)
                                                                               : std::nullopt;
}

}  // namespace warpstop::driver
