#pragma once

#include <cstdint>
#include <optional>
#include <utility>

namespace warpstop::driver {

/// The start and size of the memory around an address, if kernels of the current context may use it: an allocation of
/// any origin, or, on a device that can reach pageable memory, one of the process's own mappings.
std::optional<std::pair<uint64_t, uint64_t>> range_around(uint64_t address);

}  // namespace warpstop::driver
