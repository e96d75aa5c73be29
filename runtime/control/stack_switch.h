#pragma once

// AddressSanitizer must be told when a thread changes its stack, or it misreads what an exception unwinds.
// In any other build this does nothing.

#include <cstddef>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

namespace warpstop::control {

struct StackBounds {
  const void* bottom = nullptr;
  size_t size = 0;
};

#ifdef __SANITIZE_ADDRESS__
/// The last frames on a stack that is used again never returned, and so left their marks.
inline void note_fresh_stack(StackBounds stack) { __asan_unpoison_memory_region(stack.bottom, stack.size); }
/// `own` keeps what the sanitizer has for the stack that is left; it is null if that is left for good.
inline void note_leaving(void** own, StackBounds to) { __sanitizer_start_switch_fiber(own, to.bottom, to.size); }
/// Gives the stack that was left.
inline StackBounds note_arrival(void* own) {
  StackBounds from;
  __sanitizer_finish_switch_fiber(own, &from.bottom, &from.size);
  return from;
}
#else
inline void note_fresh_stack(StackBounds) {}
inline void note_leaving(void**, StackBounds) {}
inline StackBounds note_arrival(void*) { return {}; }
#endif

}  // namespace warpstop::control
