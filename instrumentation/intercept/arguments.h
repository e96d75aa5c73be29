#pragma once

#include <cupti.h>

/// CUPTI's id for a driver function.
#define CALL(function) CUPTI_DRIVER_TRACE_CBID_##function

namespace warpstop::intercept {

/// The arguments of the driver call that a callback is about. What is written to them on entry, the driver uses.
template <typename Parameters>
Parameters& arguments(const CUpti_CallbackData& data) {
  return *static_cast<Parameters*>(const_cast<void*>(data.functionParams));
}

}  // namespace warpstop::intercept
