#pragma once

#include "support/error.h"

namespace warpstop::device {

/// An address is a good one, but what it holds cannot be had. The message says why, and is worth showing.
class AbsentMemory : public Error {
 public:
  using Error::Error;
};

}  // namespace warpstop::device
