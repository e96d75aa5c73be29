#pragma once

#include <string_view>

namespace warpstop::device {

/// The name that the simulated CUDA's driver gives its devices. Nothing else tells them from GPUs.
constexpr std::string_view kSimulatedCardName = "warpstop simulator";

}  // namespace warpstop::device
