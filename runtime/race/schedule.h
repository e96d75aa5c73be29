#pragma once

// Runs a launch in orders that the hardware may choose, but seldom does.

#include <chrono>
#include <optional>
#include <string_view>

#include "runtime/preempt/execution.h"

namespace warpstop::race {

enum class Order : uint8_t {
  kBlocks,    ///< blocks run one after the other, or in a large grid groups of them do
  kWarps,     ///< in a few blocks each warp runs alone, up to its next barrier
  kAccesses,  ///< in a few blocks warps take turns, and change at memory accesses
};

Order order_of(uint64_t seed);
/// Describes an order for the user, as in "blocks in another order".
std::string_view describe(Order order);

struct Schedule {
  std::optional<uint64_t> seed;  ///< none leaves the order to the device
  /// What each byte of registers, shared memory and the kernel's stack frame starts as; none leaves that too.
  std::optional<uint8_t> filling;
  std::chrono::steady_clock::duration plain_time{};  ///< of a plain run, by which waits are judged
};

/// Runs an Execution to its end. False if it did not end in a thousand times its plain time, and some seconds.
/// Threads that are held back are let go if others seem to wait for them.
bool run_under(const Schedule& schedule, preempt::Execution& execution);

}  // namespace warpstop::race
