#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/commands/output.h"
#include "runtime/control/host.h"
#include "runtime/device/device.h"
#include "runtime/preempt/verify.h"

namespace warpstop::control {
struct SavedStop;
}

namespace warpstop::commands {

class LaunchTally;

/// The debugger, as any thread may use it. All its state lives on one control thread, which this object owns.
///
/// Callbacks run on the control thread, in the order in which things happened. They must not block. They may call the
/// members that say "returns at once", and no others.
class Service {
 public:
  using ClientId = uint64_t;

  /// The host must outlive the service.
  explicit Service(control::Host& host);
  /// Gives up a launch that is still being debugged, as `kill` does, and ends the control thread.
  ~Service();
  Service(const Service&) = delete;
  Service& operator=(const Service&) = delete;

  // For the debugger's users.

  /// Adds a client, which gets every event from now on; during a stop, first that stop. Returns at once.
  ClientId connect(std::function<void(const Event&)> on_event);
  /// Leaves a stop as it is. Once this returns, none of the client's callbacks runs any more. A callback may call it.
  void disconnect(ClientId client);

  /// Runs one command line and returns at once. Lines start in the order of their submission.
  ///
  /// A command that resumes the program is done at the next stop that lasts, or when the program exits; the events come
  /// first, and they hold the text. With `&` at its end it is done at once. Meanwhile other lines are served, such as
  /// `interrupt`. An empty line repeats the client's last command as Enter does, so readers of scripts leave those out.
  /// A breakpoint that the line sets gets a number of at least `least_number`.
  void submit(ClientId client, std::string line, std::function<void(const Result&)> done, uint32_t least_number = 0);
  /// From now on each new breakpoint gives a "numbered" event, so that a client of several processes can avoid the
  /// numbers that any of them has taken. Returns at once.
  void announce_numbers();
  /// The whole lines that a partial line could become, sorted. Returns at once.
  void complete(std::string line, std::function<void(const std::vector<std::string>&)> done);
  /// Whether a kernel is stopped now. Returns at once.
  bool stopped() const;

  /// From now on each launch that matches `set kernels` (or every launch, if that is not set) is verified instead of
  /// debugged, and gives a "verified" event. Returns at once.
  void verify_launches(preempt::VerifyRequest request);

  /// The next launch that debug() is given comes from a snapshot, and begins there. Returns at once.
  void begin_at(control::SavedStop saved);

  // For the debugged program's threads.

  /// `cubin` is called on the control thread, and only when a breakpoint or a command needs the module. It may throw an
  /// Error, which becomes a notice. Both return at once.
  void module_loaded(control::ModuleId module, control::CubinSource cubin);
  void module_unloaded(control::ModuleId module);

  /// Where the host counts every launch, for `info launches`.
  LaunchTally& launches();

  /// False while no launch can be of interest: one atomic load.
  bool armed() const;
  /// Whether a launch of this kernel (its symbol) should go to debug(). Answers are remembered until a breakpoint or a
  /// setting changes; only the first call waits for the control thread.
  bool wants(control::ModuleId module, std::string_view kernel);
  /// Runs a launch under the debugger and returns when it has ended. Launches from several threads take turns.
  /// False means that nothing has run and that the caller must launch the original kernel.
  /// If the module's cubin is not the very object that a loaded module's source gives, it counts as one more module.
  /// With `always`, even a launch that no breakpoint reaches is debugged, so that it can be interrupted.
  /// `on_start` is called on the control thread, once the answer can only be true; never for a launch that is verified.
  bool debug(const device::Launch& launch, bool always = false, std::function<void()> on_start = {});
  /// False if the control thread is held up for that long, as it is while the driver waits for the whole GPU.
  bool answers_within(std::chrono::milliseconds time);
  /// Whether launches are verified or examined, during which the program must do nothing else. Returns at once.
  bool runs_exclusively() const;
  /// Frees the memory that the debugger holds on some devices, and does an action before any launch takes it again.
  void with_memory_given_back(std::span<const std::shared_ptr<device::Device>> devices,
                              const std::function<void()>& action);
  /// Tells every client, once, that a kernel runs untouched. Returns at once.
  void refuse(std::string kernel, std::string reason);

  /// Tells every client something, as a "notice" event. Returns at once.
  void notice(std::string text);
  /// The same for something that runs without the debugger though the user wanted it debugged, which fails a batch.
  void undebugged(std::string text);
  /// The program has been told of a fault on its device. Unless that has been reported, this does so. Returns at once.
  void report_fault(std::string_view error);
  /// Sends the "exited" event, which lists the breakpoints that never bound, and ends the commands that wait for a
  /// stop. Returns when their callbacks have run.
  void program_exited(std::optional<int> status = std::nullopt);

 private:
  class Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace warpstop::commands
