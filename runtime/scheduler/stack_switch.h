#pragma once

// The sanitizers must be told when a thread changes its stack, or they misread what is called and what is unwound.
// In any other build this does nothing.

#include <cstddef>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#elif defined(__SANITIZE_THREAD__)
#include <sanitizer/tsan_interface.h>
#endif

namespace warpstop {

struct StackBounds {
  const void* bottom = nullptr;
  size_t size = 0;
  void* fiber = nullptr;  ///< ThreadSanitizer's
};

#ifdef __SANITIZE_ADDRESS__
/// The last frames on a stack that is used again never returned, and so left their marks.
inline void note_fresh_stack(StackBounds& stack) { __asan_unpoison_memory_region(stack.bottom, stack.size); }
inline void note_finished_stack(StackBounds) {}
/// `own` keeps what the sanitizer has for the stack that is left; it is null if that is left for good.
inline void note_leaving(void** own, StackBounds to) { __sanitizer_start_switch_fiber(own, to.bottom, to.size); }
/// Gives the stack that was left.
inline StackBounds note_arrival(void* own) {
  StackBounds from;
  __sanitizer_finish_switch_fiber(own, &from.bottom, &from.size);
  return from;
}
#elif defined(__SANITIZE_THREAD__)
inline thread_local void* fiber_left = nullptr;

inline void note_fresh_stack(StackBounds& stack) { stack.fiber = __tsan_create_fiber(0); }
inline void note_finished_stack(StackBounds stack) { __tsan_destroy_fiber(stack.fiber); }
/// A stack that is left for good still has calls to return from, so there the one that is arrived at makes the switch.
[[gnu::always_inline]] inline void note_leaving(void** own, StackBounds to) {
  if (own == nullptr) return;
  *own = fiber_left = __tsan_get_current_fiber();
  __tsan_switch_to_fiber(to.fiber, 0);
}
[[gnu::always_inline]] inline StackBounds note_arrival(void* own) {
  if (own != nullptr && own != __tsan_get_current_fiber()) __tsan_switch_to_fiber(own, 0);
  return {.fiber = fiber_left};
}
#else
inline void note_fresh_stack(StackBounds&) {}
inline void note_finished_stack(StackBounds) {}
inline void note_leaving(void**, StackBounds) {}
inline StackBounds note_arrival(void*) { return {}; }
#endif

}  // namespace warpstop
