#pragma once

#include <string_view>

#include "runtime/simulator/lanes.h"

namespace warpstop::simulator {

class Warp;

/// The address of a function that the driver provides, such as vprintf or malloc. One that the simulator lacks faults
/// when it is called.
Address builtin_address(std::string_view name);

/// Runs the function at `address` for the active lanes, and returns them to their caller. Throws if none is there.
void call_builtin(Warp& warp, Address address);

}  // namespace warpstop::simulator
