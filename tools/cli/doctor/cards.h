#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runtime/device/device.h"

namespace warpstop::cli::doctor {

/// What the driver and its management library tell of a GPU. What is optional, they may not tell.
struct Card {
  enum class Mode : uint8_t { kShared, kExclusive, kProhibited };

  device::Device::Description description;
  Mode mode = Mode::kShared;
  std::optional<bool> display, mig, mps;
};

struct Driver {
  int cuda_version = 0;  ///< 13000 for 13.0; 0 if there is no driver, and -1 if it hangs
  std::string version;   ///< such as 580.95.05; may be empty
  std::vector<Card> cards;
  std::string failure;  ///< why there are no cards
};

/// Only asks: it makes no context, and changes nothing. A driver that hangs is given up after a minute.
Driver examine_driver();

}  // namespace warpstop::cli::doctor
