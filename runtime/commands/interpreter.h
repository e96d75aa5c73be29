#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "runtime/commands/block.h"
#include "runtime/commands/launch_tally.h"
#include "runtime/commands/output.h"
#include "runtime/commands/session.h"
#include "runtime/commands/table.h"

namespace warpstop::commands {

/// What one client's next line depends on.
struct Dialogue {
  std::string repeat;          ///< what an empty line stands for
  std::optional<Block> block;  ///< that is taking lines
};

/// Turns lines into results, and what the debugger reports into events. Only the scheduler's tasks use it.
class Interpreter : private control::Observer {
 public:
  struct Outlets {
    std::function<void(const Event&)> event;
    std::function<void()> interest_changed;
  };
  Interpreter(control::Scheduler& scheduler, control::Host& host, Outlets outlets);

  control::Debugger& debugger() { return debugger_; }
  Session& session() { return session_; }
  /// Unlike the rest, for any thread.
  LaunchTally& launches() { return launches_; }

  /// Runs a line, waits for the program if the command calls for that, and delivers the result.
  void execute(Dialogue& dialogue, std::string_view line, const std::function<void(const Result&)>& deliver);
  std::vector<std::string> complete(std::string_view line);

  /// What a client that comes now has missed of the current stop.
  std::vector<Event> current_stop();
  void program_exited(std::optional<int> status);
  /// From now on, each new breakpoint gives a "numbered" event.
  void announce_numbers() { announces_numbers_ = true; }
  /// Lets every task end.
  void shut_down();

 private:
  Result interpret(Dialogue& dialogue, std::string_view line);
  Result run_block(const Block& block);
  Result call(const Command& command, std::string_view arguments);
  Result wait_for_program(Result result);
  void run_breakpoint_commands(const control::StopReport& report);
  std::optional<std::string> run_until_resuming(const control::BreakpointHit& hit);

  void stopped(control::Target& target, const control::StopReport& report) override;
  void resumed(control::Target& target) override;
  void launch_ended(control::Target& target, const control::LaunchEnd& end) override;
  void verified(const device::Launch& launch, control::Module& module, const preempt::VerifyReport& report) override;
  void breakpoint_news(const control::BreakpointNews& news) override;
  void notice(const std::string& message) override;
  void undebugged(const std::string& message) override;
  void interest_changed() override { outlets_.interest_changed(); }

  control::Scheduler& scheduler_;
  Outlets outlets_;
  control::Debugger debugger_;
  Session session_;
  LaunchTally& launches_ = session_.state<LaunchTally>();
  Event last_stop_;
  std::optional<int> exit_status_;
  bool announces_numbers_ = false;
  uint64_t waiting_ = 0;  ///< commands, for the program
};

}  // namespace warpstop::commands
