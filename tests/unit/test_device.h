#pragma once

#include <cstdlib>
#include <string_view>

namespace warpstop::test {

/// Whether TEST_DEVICE=gpu asks for the first GPU instead of the simulator.
inline bool on_gpu() {
  const char* device = std::getenv("TEST_DEVICE");
  return device != nullptr && std::string_view(device) == "gpu";
}

}  // namespace warpstop::test
