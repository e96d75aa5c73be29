#pragma once

#include <string>

#include "runtime/commands/output.h"

namespace warpstop::cli {

/// The CLI's own exit statuses.
constexpr int kFailed = 1, kBadUsage = 2, kInconclusive = 3;

/// What has happened in a session that keeps a batch from exiting with 0.
class BatchStatus {
 public:
  void note(const commands::Event& event);
  void note(const commands::Result& result);
  /// Something that was to be debugged was not. The first reason is kept.
  void note_undebugged(const std::string& reason);
  /// Why catchpoints have had no kernel to look at so far; empty from when they could have had one.
  void set_idle(std::string reason) { idle_ = std::move(reason); }
  bool is_idle() const { return !idle_.empty(); }

  /// Whether a catchpoint stopped a kernel, or a kernel faulted, could not go on or could not be stopped.
  bool saw_bug() const { return saw_bug_; }
  /// Why not all that was asked for was debugged; empty if it was.
  std::string gap() const { return undebugged_.empty() && has_catchpoints_ ? idle_ : undebugged_; }

 private:
  bool saw_bug_ = false, has_catchpoints_ = false;
  std::string undebugged_, idle_;
};

}  // namespace warpstop::cli
