#pragma once

#include <cstdint>

namespace warpstop::simulated_cuda {

/// One more than the highest callback id that a CUPTI of the claimed version knows.
uint32_t callback_id_limit();

}  // namespace warpstop::simulated_cuda
