#pragma once

#include <cupti.h>

#include <span>

namespace warpstop::intercept {

/// Finds CUPTI and takes its one subscriber slot. Calls that are newer than that CUPTI are left out, unless CUDA 12.0
/// had them. Throws an Error that names the cause, and the slot's owner.
void subscribe(CUpti_CallbackFunc callback, std::span<const CUpti_CallbackId> driver_calls,
               std::span<const CUpti_CallbackId> resource_events);
/// Gives the slot back.
void unsubscribe();

/// After subscribe(): whether a call that it was given is reported.
bool is_reported(CUpti_CallbackId call);

/// After subscribe(): has every driver call reported, or again only those that it was given. One thread at a time.
void watch_every_call(bool every);

}  // namespace warpstop::intercept
