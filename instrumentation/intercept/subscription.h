#pragma once

#include <cupti.h>

#include <span>

namespace warpstop::intercept {

/// Finds CUPTI and takes its one subscriber slot. Throws an Error that names the cause, and the slot's owner.
void subscribe(CUpti_CallbackFunc callback, std::span<const CUpti_CallbackId> driver_calls,
               std::span<const CUpti_CallbackId> resource_events);

}  // namespace warpstop::intercept
