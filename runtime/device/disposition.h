#pragma once

#include <cstdint>

namespace warpstop::device {

/// The one decision that is made for each of a program's launches. Each value asks more of the program than the last.
enum class Disposition : uint8_t {
  kUntouched,    ///< the driver runs it
  kSynchronous,  ///< the debugger runs it, and what is ordered after it waits
  kExclusive,    ///< the debugger runs it many times and winds memory back, so all the program's GPU work waits
};

}  // namespace warpstop::device
