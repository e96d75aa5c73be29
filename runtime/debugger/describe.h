// The debugger's own coordinates, as the API gives them.
#pragma once

#include "runtime/api/places.h"
#include "runtime/debugger/stream_launch.h"
#include "runtime/device/device.h"
#include "runtime/symbols/symbols.h"

namespace warpstop::debugger {

/// A kernel's C++ name, made safe for a terminal.
std::string shown_name(std::string_view symbol);
/// Likewise, `FUNCTION+0xOFFSET`.
std::string shown_address(const symbols::Symbols& symbols, cubin::CodeAddress address);

api::Kernel kernel_of(const device::Launch& launch, std::optional<uint64_t> number = {});
api::Kernel kernel_of(const StreamLaunch& launch, uint64_t number);
api::Thread thread_of(const LaunchShape& shape, ThreadId id);
api::Place place_of(const symbols::Symbols& symbols, symbols::Scope scope);

}  // namespace warpstop::debugger
