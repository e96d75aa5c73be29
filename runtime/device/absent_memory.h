#pragma once

#include "support/error.h"

namespace warpstop::device {

/// An address is valid, but its contents are not available. The message says why, and should be shown to the user.
class AbsentMemory : public Error {
 public:
  using Error::Error;
};

}  // namespace warpstop::device
