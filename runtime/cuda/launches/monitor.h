#pragma once

#include <condition_variable>
#include <set>

#include "runtime/cuda/launches/track.h"
#include "runtime/debugger/program_port.h"

namespace warpstop::cuda {

/// Watches the debugged launches in the streams of one context, on a thread of its own. It tells the debugger of those
/// that end, hands it those that stop, and asks a launch to stop when the debugger wants it. Any thread may use it.
class Monitor : public std::enable_shared_from_this<Monitor> {
 public:
  struct Addition {
    std::shared_ptr<Track> track;
    QueuedLaunch launch;
  };

  Monitor(debugger::ProgramPort& program, CUcontext context) : program_(program), context_(context) {}

  /// Before launches go into a stream. False, with nothing added, while launches are kept out.
  bool add(std::span<Addition> additions, CUstream stream);
  /// The track's last launch did not go into its stream after all.
  void withdraw(const std::shared_ptr<Track>& track);
  bool is_unused(const Track& track);

  /// The greatest interest in a launch that has not ended, and that new work in a stream may be queued behind. With no
  /// stream, it may be any.
  debugger::Interest interest_ahead(std::optional<CUstream> stream);
  void note_waiting_stream(CUstream stream);
  /// A kernel goes untouched behind a launch that may stop, so a breakpoint that is set then will miss it.
  void note_untouched(const std::shared_ptr<const debugger::ArmedLaunch>& armed);
  /// Whether any context has a wanted launch in a stream.
  static bool any_wanted() { return wanted_anywhere_ > 0; }
  void for_each_wanted(const debugger::VisitStreamLaunch& visit);

  /// As wait_for_launches(), up to the last launch that the calling thread has made, in any context.
  static bool wait_for_own_launches(std::chrono::milliseconds time);
  uint64_t launches_so_far();
  /// Waits until that many launches have ended, and the debugger has been told. False if that takes too long.
  bool wait_for_launches(std::chrono::milliseconds time, uint64_t last = UINT64_MAX);
  /// A call of the program has failed with a kernel's fault, so the launches under way will never end.
  void look_for_fault();
  /// add() fails while the result is kept.
  std::shared_ptr<void> keep_launches_out();
  /// Ends the thread.
  void close();

 private:
  using Clock = std::chrono::steady_clock;
  using Tracks = std::vector<std::shared_ptr<Track>>;
  struct Chores;

  void watch();
  void pause(std::unique_lock<std::mutex>& lock);
  bool is_held_by_debugger() const;
  Chores look();
  void sweep();
  void pop_first(Track& track);
  void count(const QueuedLaunch& launch, int change);
  bool must_stop(Track& track, uint64_t epoch);
  debugger::LaunchRequest take_first(Track& track);
  void carry_out(Chores& chores);
  void hand_to_debugger(const std::shared_ptr<Track>& track, debugger::LaunchRequest request);
  void release(const std::shared_ptr<Track>& track);
  void drop_all(const device::Fault& fault);

  debugger::ProgramPort& program_;
  CUcontext context_;
  static inline std::atomic<int64_t> wanted_anywhere_ = 0;

  std::mutex mutex_;  ///< for the rest, and for all tracks. Neither the driver nor the debugger is called under it
  std::condition_variable wake_, settled_;
  Tracks tracks_;    ///< those that have launches
  Tracks finished_;  ///< whose first launch the debugger has run to its end
  std::vector<debugger::StreamLaunch> ended_;
  std::set<std::shared_ptr<const debugger::ArmedLaunch>> untouched_;
  uint64_t serial_ = 0, epoch_of_untouched_ = 0;
  uint64_t looks_ = 0, looks_done_ = 0;
  int64_t wanted_ = 0, with_breakpoints_ = 0;
  std::set<CUstream> exposed_;  ///< streams that may be behind a wanted launch. The legacy one stands for blocking ones
  unsigned kept_out_ = 0;
  bool watching_ = false, asleep_ = false, closed_ = false;
  bool fault_suspected_ = false, fault_told_ = false;
  Clock::time_point last_progress_, last_stop_;
};

}  // namespace warpstop::cuda
