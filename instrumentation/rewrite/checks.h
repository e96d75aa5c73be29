#pragma once

// Finds the instructions of a program at which a kind of bug can happen, and gives the conditions under which it does.
// Offsets are those of KernelCode, and each can hold a trap.

#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "instrumentation/rewrite/condition.h"
#include "instrumentation/rewrite/kernel_code.h"
#include "instrumentation/sass/accesses.h"
#include "instrumentation/sass/floats.h"

namespace warpstop::rewrite {

template <typename Site>
struct CheckSites {
  std::vector<Site> sites;
  /// The instructions that cannot be checked, by what they are, which is a plural.
  std::map<std::string_view, std::vector<uint32_t>> unchecked;
};

struct AccessSite {
  uint32_t offset = 0;
  sass::Access access;
  uint32_t used = 0;   ///< of its bytes: the compiler widens loads past the end of an array, and ignores the rest
  Condition executes;  ///< not zero in the threads that make the access
  Condition address;   ///< a kU32 in shared and local memory, else a kU64. As the instruction has it, even if partial
};
/// It leaves out the accesses at a fixed place in the function's own stack frame.
CheckSites<AccessSite> find_accesses(KernelCode code);

/// `table` is the address of a RangeTable.
Condition bad_access_condition(const AccessSite& site, uint64_t table);
/// Whether it touches a range of global or shared memory. None if it never can.
std::optional<Condition> touches(KernelCode code, const AccessSite& site, Condition::Space space, uint64_t start,
                                 uint64_t size);

/// Shared addresses, of the kernel's own variables and its launch's dynamic shared memory.
struct SharedBounds {
  uint32_t start = 0, end = 0;
  uint32_t mask = UINT32_MAX;  ///< in a cluster, the other bits of an address name a block
};
SharedBounds shared_bounds(KernelCode code);

struct FloatSite {
  uint32_t offset = 0;
  sass::FloatOperation operation;
  std::vector<Condition> operands;  ///< with their signs applied
  Condition fails;
};
/// The places that can make a NaN from operands that are not NaNs, and, with `infinities`, an infinity from finite
/// ones.
CheckSites<FloatSite> find_float_operations(KernelCode code, bool infinities);

struct GuardedSite {
  uint32_t offset = 0;
  std::optional<Condition> condition;  ///< none if every thread that comes there counts
};
/// The calls of one of the driver's functions, such as `malloc`.
std::vector<GuardedSite> find_driver_calls(KernelCode code, std::string_view function);
/// The trap instructions. One that checks the stack is left out where the stack cannot overflow.
CheckSites<GuardedSite> find_trap_instructions(KernelCode code);

}  // namespace warpstop::rewrite
