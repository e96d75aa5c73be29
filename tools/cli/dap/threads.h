#pragma once

#include "tools/cli/dap/places.h"

namespace warpstop::cli::dap {

/// The threads and frames that an editor is shown. No list can hold a GPU's threads, so it has the one that stopped,
/// those that the user has picked, and one for each group of threads that are at the same place.
class Threads {
 public:
  Threads(Debuggee& debuggee, Places& places) : debuggee_(debuggee), places_(places) {}

  /// Adds the debugger's thread in focus to the list, and gives its id. Call it at each stop and each pick.
  int64_t show_focus();
  /// Frames are good for one stop only.
  void forget_stop();
  bool stopped() const { return !shown_.empty(); }

  /// Move the debugger's focus. They throw an Error if the id is not one of this stop.
  void select_thread(int64_t id);
  void select_frame(int64_t id);
  /// The "block" and "thread" that the focus is on.
  const Json& selected() const { return threads_.at(selected_ - kFirstThread); }

  // Requests.
  Json list(const Json& arguments);
  Json stack_trace(const Json& arguments);

  /// Stands for the whole GPU while it runs, since editors can pause only a thread.
  static constexpr int64_t kRunningGpu = 1;

 private:
  static constexpr int64_t kFirstThread = 2;
  struct Frame {
    int64_t thread = 0;
    size_t callers = 0;  ///< a level would not do: a change of focus can bring hidden inlined frames to light
  };

  int64_t id_of(const Json& block, const Json& thread);
  const Json& frames_of(int64_t id);
  void move_focus(int64_t id);
  void note_selection(int64_t id);

  Debuggee& debuggee_;
  Places& places_;
  std::vector<Json> threads_;  ///< by id, which a thread keeps from stop to stop
  std::vector<int64_t> shown_;
  std::map<int64_t, Json> backtraces_;
  std::map<int64_t, Frame> frames_;
  int64_t last_frame_ = 0, selected_ = 0;
  size_t depth_ = 0;  ///< of the selected thread's calls
};

}  // namespace warpstop::cli::dap
