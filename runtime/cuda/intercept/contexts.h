#pragma once

// Which context a call's work goes to. That is its stream's, which need not be the calling thread's. A green context is
// a part of its device's primary context, whose modules and memory it uses, so the debugger works in that one.

#include <cupti.h>

#include <cstdint>
#include <optional>
#include <span>

namespace warpstop::intercept {

/// The calls that make and end green contexts.
std::span<const CUpti_CallbackId> green_context_calls();
/// Takes any driver call that has succeeded.
void note_green_context(CUpti_CallbackId call, const CUpti_CallbackData& data);

/// The primary context for a green one, and any other context itself.
CUcontext owner_of(CUcontext context);

/// A stream, and the contexts in which its work is done.
struct Queue {
  CUstream stream = nullptr;
  CUcontext context = nullptr;  ///< the stream's own, which may be green. Null if the stream is not valid
  CUcontext owner = nullptr;
  bool is_current = false;  ///< the calling thread's context is the stream's, and is not green

  /// Asks the driver, but not about the default streams: that could disturb a capture.
  static Queue of(const CUpti_CallbackData& data, CUstream stream);

  /// How many multiprocessors a green context has; none for any other.
  std::optional<uint32_t> partition() const;
  /// An event at the stream's present end, on the thread whose call named the stream. The caller must destroy it.
  CUevent record_event() const;
};

}  // namespace warpstop::intercept
