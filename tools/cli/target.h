#pragma once

#include <list>
#include <memory>

#include "runtime/commands/table.h"
#include "tools/cli/batch_status.h"
#include "tools/cli/options.h"
#include "tools/cli/peer.h"
#include "tools/cli/printer.h"
#include "tools/cli/verdicts.h"

namespace warpstop::cli {

/// What the user debugs, reached through one or more peers. Only the main thread uses it, and it prints events as they
/// arrive, whichever member is waiting.
class Target {
 public:
  /// Make it before any other thread: it takes over SIGCHLD and, unless it only checks launches, Ctrl-C.
  Target(const Options& options, const Printer& printer);
  virtual ~Target() = default;

  /// Runs a command and waits for it. Ctrl-C interrupts the kernel, and a second one gives up waiting.
  virtual commands::Result execute(const std::string& line) { return ask(current(), line); }
  std::vector<std::string> complete(const std::string& line);

  enum class Wakeup : uint8_t { kOther, kInput, kCtrlC };
  /// Waits for one thing to happen. `input` is a descriptor to watch as well.
  Wakeup wait(int input = -1);

  /// Whether commands now go to a kernel that is stopped.
  bool stopped() { return current().held(); }
  /// Whether there is nobody left to take commands.
  bool lost() const;

  /// Kills a program that the CLI started, or detaches from one that it did not. Gives the program's exit status if it
  /// ended by itself, and else 0.
  virtual int finish() = 0;

  const Verdicts& verdicts() const { return verdicts_; }
  BatchStatus& batch_status() { return batch_status_; }

 protected:
  Peer& add_peer(agent::Descriptor socket);
  /// The peer that commands go to.
  virtual Peer& current() { return peers_.front(); }

  /// For `least_number`, see Peer::submit().
  commands::Result ask(Peer& peer, const std::string& line, uint32_t least_number = 0);
  /// Waits as execute() does. False if the user gave up.
  bool wait_until(const std::function<bool()>& done);

  virtual void on_event(Peer& peer, const commands::Event& event);
  /// Sees what ask() will give, before any event that comes after it.
  virtual void on_result(Peer& /*peer*/, const commands::Result& /*result*/) {}
  /// One more descriptor for wait() to watch, and what to do after each wait.
  virtual int watched() const { return -1; }
  virtual void after_wait() {}
  /// In milliseconds, or -1 for no limit.
  virtual int longest_wait() const { return -1; }
  /// Asks the running kernels to stop. Sets `hopeless` if none will.
  virtual void interrupt(const std::shared_ptr<bool>& hopeless);

  const Options& options_;
  const Printer& printer_;
  std::list<Peer> peers_;

 private:
  agent::Descriptor signals_;
  Verdicts verdicts_;
  BatchStatus batch_status_;
  bool stuck_ = false;
};

constexpr const char* kStillRunning = "No longer waiting. The program is still running.";
constexpr const char* kNeverRun = "Nothing was run. Add `-ex run`.";

/// The results of commands that the CLI answers itself.
commands::Result success(std::string command, const std::string& text = {});
commands::Result failure(std::string command, std::string error);

/// The command that a line names. If there is none, a debugger will say what is wrong with the line.
std::optional<commands::Table::Match> find_command(std::string_view line);

/// The number of the breakpoint, catchpoint or watchpoint that a command has set, if it has set one.
std::optional<uint32_t> new_breakpoint(const commands::Result& result);

/// Opens what the options name, with one of the functions below.
std::unique_ptr<Target> open_target(const Options& options, const Printer& printer);
std::unique_ptr<Target> open_ranks(const Options& options, const Printer& printer);
std::unique_ptr<Target> open_program(const Options& options, const Printer& printer);
std::unique_ptr<Target> open_kernel(const Options& options, const Printer& printer);
std::unique_ptr<Target> open_process(const Options& options, const Printer& printer);
/// Prints the processes that open_process() could reach.
void list_processes(const Options& options, const Printer& printer);

}  // namespace warpstop::cli
