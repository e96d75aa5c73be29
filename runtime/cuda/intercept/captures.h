#pragma once

#include <cupti.h>

#include <atomic>
#include <mutex>
#include <set>
#include <span>

namespace warpstop::intercept {

/// Whether what is put in a stream is recorded in a graph rather than run. The legacy stream cannot be captured, and is
/// not asked about, since that could disturb a capture.
bool is_being_captured(CUstream stream);

/// The program's stream captures, followed through the driver calls that begin and end them.
class Captures {
 public:
  static std::span<const CUpti_CallbackId> calls();

  /// Each takes any driver call: as it begins, and as it ends.
  void note_entry(CUpti_CallbackId call, const CUpti_CallbackData& data);
  void note_exit(CUpti_CallbackId call, const CUpti_CallbackData& data);

  /// Whether some stream is being captured, so that waiting for a whole context would break the capture.
  bool any() const { return any_; }
  /// Whether a stream's work goes into a command list of Vulkan, which runs it where the debugger cannot see it.
  bool is_for_graphics(CUstream stream);

 private:
  std::multiset<CUstream>& streams_of(CUpti_CallbackId call);

  std::mutex mutex_;
  /// Where each began. The per-thread stream can be here once for each thread.
  std::multiset<CUstream> for_graphs_, for_graphics_;
  std::atomic<bool> any_ = false;
};

}  // namespace warpstop::intercept
