#pragma once

#include <list>

#include "runtime/commands/dialogue.h"
#include "runtime/protocol/client.h"
#include "tools/cli/checks/batch_status.h"
#include "tools/cli/checks/verdicts.h"
#include "tools/cli/launchers/start_settings.h"
#include "tools/cli/options.h"
#include "tools/cli/output/printer.h"

namespace warpstop::cli {

/// The connection to one process's debugger.
using Peer = protocol::Client;

/// What the user debugs, reached through one or more peers. Only the main thread uses it, and it prints events as they
/// arrive, whichever member is waiting.
class Debuggee {
 public:
  /// Make it before any other thread: it takes over SIGCHLD and, unless that is to end the CLI, Ctrl-C.
  Debuggee(const Options& options, const Printer& printer);
  virtual ~Debuggee() = default;

  /// Sends a request and waits for its reply. Ctrl-C interrupts the kernel, and a second one gives up waiting.
  const api::Call call = [this](const api::Request& request) {
    const auto* execute = request.as<api::Execute>();
    awaits_program_ = execute != nullptr && !execute->background;
    return serve(request);
  };
  /// The same for a line of the user's. With `in_background` it acts as if it ended in `&`.
  virtual Result execute(const commands::ScriptLine& line, bool in_background = false);
  /// See Dialogue::drop_block().
  bool drop_block() { return dialogue_.drop_block(); }
  const commands::Dialogue& dialogue() const { return dialogue_; }
  /// From now on the lines inside a block, a user's command or a sourced file print their output at once, as events.
  /// Until then it is part of the whole line's result.
  void print_nested_output() { prints_nested_output_ = true; }

  enum class Wakeup : uint8_t { kOther, kInput, kCtrlC };
  /// Waits for one thing to happen. `input` is a descriptor to watch as well.
  Wakeup wait(int input = -1);

  /// From now on, a request gives up waiting for the program once this descriptor can be read. -1 is none.
  void give_way_to(int input) { urgent_input_ = input; }

  /// The stop that requests now go to; null if there is none.
  const api::Stopped* stop() { return current().held() ? &current().last_stop() : nullptr; }
  /// The id of the process that requests now go to.
  int process() { return current().greeting() ? current().greeting()->pid : 0; }
  /// The rank of that process, and that of the process whose event came last.
  std::optional<unsigned> rank() { return current().greeting() ? current().greeting()->rank : std::nullopt; }
  std::optional<unsigned> rank_of_event() const { return rank_of_event_; }
  /// The ranks that have sent an event, and how many there should be.
  const std::set<unsigned>& ranks_heard() const { return ranks_heard_; }
  std::optional<unsigned> job_size() const { return job_size_; }
  /// Like `call`, but the program's other processes do not learn of what it changes.
  api::Reply call_this_process(const api::Request& request) { return ask_peer(current(), request); }
  /// Whether the process is held before its first launch, as WARPSTOP_WAIT asks.
  bool awaits_start() { return awaits_start(current()); }
  /// Under `check`, where Ctrl-C only ends the waiting.
  bool saw_ctrl_c() const { return saw_ctrl_c_; }
  /// Whether there is nobody left to take requests.
  bool lost() const;

  /// Kills a program that the CLI started, or detaches from one that it did not. Gives the program's exit status if it
  /// ended by itself, and else 0.
  virtual int finish() = 0;

  /// The `quit` that the user or a breakpoint's commands have given, since the latest line began.
  const std::optional<api::Output>& quitting() const { return quitting_; }

  const Verdicts& verdicts() const { return verdicts_; }
  BatchStatus& batch_status() { return batch_status_; }

 protected:
  virtual api::Reply serve(const api::Request& request) { return ask_peer(current(), starting(current(), request)); }
  virtual Result perform(const commands::Statement& statement) { return {commands::perform(statement, call)}; }
  // For a script's own requests: see commands::Console. tell_ranks() is false if there are no ranks.
  virtual std::map<unsigned, api::Reply> ask_ranks(const api::Request& request, const commands::RankChoice& /*ranks*/) {
    return {{0, call(request)}};
  }
  virtual bool tell_ranks(const api::Request& /*request*/) { return false; }
  virtual std::set<unsigned> ranks_named(std::string_view /*list*/) { throw Error("{}", commands::kNeedsRanks); }
  /// Null unless the CLI starts the program.
  virtual StartSettings* start_settings() { return nullptr; }
  /// Does what a command with no arguments does, and prints its result.
  void perform_and_print(std::string_view command);

  Peer& add_peer(protocol::Descriptor socket);
  /// The peer that requests go to.
  virtual Peer& current() { return peers_.front(); }
  api::Reply ask_peer(Peer& peer, const api::Request& request);
  bool awaits_start(const Peer& peer) const;
  /// What to send for a request. A process that awaits its start takes `continue` for `run`, and is started before it
  /// is killed or detached from.
  api::Request starting(Peer& peer, api::Request request);
  /// Waits as `call` does. False if the user gave up.
  bool wait_until(const std::function<bool()>& done);

  virtual void on_event(Peer& peer, const api::Event& event);
  /// Sees what ask_peer() will give, before any event that comes after it.
  virtual void on_reply(Peer& /*peer*/, const api::Reply& /*reply*/) {}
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
  class UserConsole;

  protocol::Descriptor signals_;
  commands::Dialogue dialogue_;
  Verdicts verdicts_;
  BatchStatus batch_status_;
  std::optional<api::Output> quitting_;
  std::set<const Peer*> started_;
  std::set<unsigned> ranks_heard_;
  std::optional<unsigned> rank_of_event_, job_size_;
  int urgent_input_ = -1;
  bool stuck_ = false, saw_ctrl_c_ = false, awaits_program_ = false;
  bool prints_nested_output_ = false, in_script_ = false, ctrl_c_in_line_ = false;
};

constexpr const char* kNeverRun = "Nothing was run. Add `-ex run`.";

inline api::Reply failure(api::ErrorKind kind, std::string_view message) {
  return {.failure = {{kind, "{}", message}}};
}
inline api::Reply gave_up() {
  return failure(api::ErrorKind::kInterrupted, "No longer waiting. The program is still running.");
}

/// Whether a reply says that the process has been killed or detached from.
bool ends_debugging(const api::Reply& reply);

/// Opens what the options name, with one of the functions below.
std::unique_ptr<Debuggee> open_debuggee(const Options& options, const Printer& printer);

std::unique_ptr<Debuggee> open_ranks(const Options& options, const Printer& printer);
std::unique_ptr<Debuggee> open_program(const Options& options, const Printer& printer);
std::unique_ptr<Debuggee> open_kernel(const Options& options, const Printer& printer);
std::unique_ptr<Debuggee> open_process(const Options& options, const Printer& printer);

/// The processes that run a program's file, and wait before their first launch.
std::vector<int> waiting_processes_of(const std::filesystem::path& program);
/// Prints the processes that open_process() could reach.
void list_processes(const Options& options, const Printer& printer);

}  // namespace warpstop::cli
