// `warpstop --args`: a program that the CLI starts.
//
// Each of its processes that initializes CUDA loads the library, which connects to the CLI and holds the process until
// it has been sent the breakpoints. Commands go to the process that is stopped. While there is none they go to a
// debugger in the CLI itself, which has no kernels but checks and numbers breakpoints just as the others will.

#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "runtime/agent/configuration.h"
#include "runtime/agent/server.h"
#include "runtime/commands/render/render.h"
#include "support/toolkit.h"
#include "support/words.h"
#include "tools/cli/connections/debuggee.h"
#include "tools/cli/connections/shared_settings.h"
#include "tools/cli/launchers/child.h"
#include "tools/cli/launchers/program_device.h"
#include "tools/cli/launchers/signals.h"

namespace warpstop::cli {
namespace {

using api::Action;
using api::Reply;

constexpr const char* kCupyKeepsSource = "CUPY_CACHE_SAVE_CUDA_SOURCE";

std::filesystem::path find_library() {
  auto library = own_prefix() / "lib" / "libwarpstop.so";
  if (!exists(library)) throw Error("{} is missing", library.string());
  return library;
}

class StartedProgram final : public Debuggee {
 public:
  StartedProgram(const Options& options, const Printer& printer)
      : Debuggee(options, printer),
        relay_(options.ends_at_ctrl_c()),
        listener_(protocol::socket_directory() / fmt::format("cli-{}.sock", getpid())),
        start_(options.program, debuggers_variables()) {
    if (std::getenv(kCupyKeepsSource) == nullptr) start_.set_variable(fmt::format("{}=1", kCupyKeepsSource));
    if (const char* other = agent::other_injected_tool()) {
      printer.notice(fmt::format("{} names {}. The program gets warpstop instead.", agent::kInjectionVariable, other));
    }
    auto [near, far] = protocol::socket_pair();
    own_server_.adopt(std::move(far));
    add_peer(std::move(near)).submit(api::LastNumber{.announce = true});
    update_relay();
    batch_status().idle = kNeverRun;
  }

  int finish() override {
    if (run_ && !run_->detached) perform_and_print("kill");
    listener_.reset();
    return status_;
  }

 private:
  /// The expressions for the values of some `$name`s.
  using Variables = std::map<std::string, std::string>;

  static void assign(Peer& peer, const Variables& variables) {
    for (const auto& [name, expression] : variables) {
      peer.submit(api::Evaluate{.expression = fmt::format("{} = {}", name, expression)});
    }
  }

  /// One run of the program.
  struct ProgramRun {
    Child child;
    unsigned processes = 0;  ///< that have connected
    unsigned exits = 0;      ///< how many of them have said that they are ending
    api::Exited exit;        ///< the one of those that lists the fewest unbound breakpoints
    bool killed = false, detached = false;
    Variables assigned;  ///< in its processes
  };

  StartSettings::Variables debuggers_variables() const {
    StartSettings::Variables variables{{agent::kInjectionVariable, find_library()},
                                       {agent::kCliVariable, listener_->path()},
                                       {"WARPSTOP_SOCKET_DIR", listener_->path().parent_path()}};
    variables.merge(variables_for_device(options_.device, options_.program.at(0), printer_));
    return variables;
  }

  StartSettings* start_settings() override { return &start_; }

  Peer& own() { return peers_.front(); }

  Peer& current() override {
    if (focus_ != nullptr && focus_->held()) return *focus_;
    const auto held = std::find_if(peers_.begin(), peers_.end(), [](const Peer& peer) { return peer.held(); });
    if (held != peers_.end()) {
      if (focus_ != &*held && run_ && run_->processes > 1 && held->greeting() && !options_.check) {
        printer_.notice(fmt::format("[Switching to process {}]", held->greeting()->pid));
      }
      focus_ = &*held;
    }
    return focus_ != nullptr && !focus_->ended() ? *focus_ : own();
  }

  template <typename Action>
  void for_each_process(Action action) {
    for (Peer& peer : peers_) {
      if (&peer != &own() && !peer.ended()) action(peer);
    }
  }

  Reply serve(const api::Request& request) override {
    std::erase_if(peers_, [&](const Peer& peer) { return peer.closed() && &peer != &own() && &peer != focus_; });
    if (const auto* execute = request.as<api::Execute>()) return control(*execute);
    if (request.is<api::FlushDprintf>()) return flush_records();
    const auto* settings = request.as<api::Settings>();
    if (settings != nullptr && settings->summary) return ask_peer(own(), request);  // the CLI sums up all the processes
    return SharedSettings::covers(request, current().held()) ? change_setting(request) : ask_peer(current(), request);
  }

  Reply control(const api::Execute& request) {
    if (request.action == Action::kRun) return start(request);
    if (run_ && (request.action == Action::kContinue || request.action == Action::kAbandon)) return resume(request);
    if (run_ && request.action == Action::kWait) return await_stop(request, {api::RunState()});
    if (run_ && request.ends_debugging()) return request.action == Action::kKill ? kill() : detach();
    Peer& peer = current();
    const Reply reply = ask_peer(peer, request);
    return peer.ended() ? await_stop(request, reply) : reply;  // a step can run to the end of its process
  }

  Reply change_setting(api::Request request) {
    Peer& asked = current();
    auto* breakpoint = request.as<api::SetBreakpoint>();
    Reply reply;
    do {  // again if the process has taken the number meanwhile, which it has then announced
      if (breakpoint != nullptr) breakpoint->number = settings_.next_number();
      reply = ask_peer(asked, request);
    } while (!reply.ok() && breakpoint != nullptr && breakpoint->number != settings_.next_number());
    has_had_dprintf_ |= reply.ok() && breakpoint != nullptr && breakpoint->dprintf;
    if (reply.ok()) share(settings_.after_request(request, reply), asked);
    return reply;
  }

  void share(const SharedSettings::Requests& requests, const Peer& knows_already) {
    for (Peer& peer : peers_) {
      if (&peer != &knows_already && !peer.ended()) send_settings(peer, requests, /*reports_all=*/false);
    }
  }

  /// A breakpoint that cannot be set is always reported.
  void send_settings(Peer& peer, const SharedSettings::Requests& requests, bool reports_all) {
    for (const api::Request& request : requests) {
      const auto* breakpoint = request.as<api::SetBreakpoint>();
      peer.submit(request,
                  [=, this, number = breakpoint != nullptr ? breakpoint->number : std::nullopt](const Reply& reply) {
                    if (!reply.failure || (!number && !reports_all)) return;
                    const std::string what = number ? fmt::format("Breakpoint {}", *number) : "A setting";
                    const api::Notice notice{fmt::format("{} failed in the program: {}", what, reply.failure->what()),
                                             number.has_value()};
                    batch_status().note(notice);
                    printer_.event(notice);
                  });
    }
  }

  void update_relay() const {
    SignalRelay::Program program{.sockets = {listener_->path()}};
    if (run_) {
      program = {run_->child.id(), run_->child.has_own_group(), run_->detached, {listener_->path()}};
      if (!run_->detached) program.sockets.push_back(socket_of(run_->child));
    }
    SignalRelay::follow(std::move(program));
  }

  std::filesystem::path socket_of(const Child& child) const {
    return listener_->path().parent_path() / fmt::format("{}.sock", child.id());
  }

  Reply start(const api::Execute& request) {
    if (run_)
      return failure(api::ErrorKind::kInvalid, "The program is already running. Use `kill` first to start it again.");
    try {
      // With nobody to interrupt a kernel, the program stays in the group that a job's scheduler would signal.
      const bool unattended = options_.checks() || (options_.batch && !has_controlling_terminal());
      const auto no_signal_is_relayed = SignalRelay::hold();
      run_.emplace(ProgramRun{
          Child(start_.command(), start_.variables(), unattended ? Child::CtrlC::kReaches : Child::CtrlC::kMisses)});
      update_relay();
    } catch (const Error& error) {
      return failure(api::ErrorKind::kInvalid, error.what());
    }
    if (!batch_status().idle.empty()) batch_status().idle = "The program never initialized CUDA with the debugger.";
    status_ = 0;
    launches_.clear();
    own().submit(api::NoteExit());
    return await_stop(request, {api::RunState()});
  }

  Reply resume(const api::Execute& request) {
    // In the background, because the next stop may be another process's.
    const api::Execute at_once{.action = request.action, .count = request.count, .background = true};
    const Reply reply = current().held() ? ask_peer(current(), at_once) : Reply{api::RunState()};
    return reply.ok() ? await_stop(request, reply) : reply;
  }

  Reply await_stop(const api::Execute& request, Reply reply) {
    if (request.background) return reply;
    if (!wait_until([&] { return !run_ || current().held(); })) return gave_up();
    if (auto* now = reply.data.as<api::RunState>()) {
      now->state = run_ ? api::ProgramState::kStopped : api::ProgramState::kExited;
      if (run_) now->stop = current().last_stop();
      if (!run_) now->status = status_;
    }
    return reply;
  }

  Reply flush_records() {
    for_each_process([&](Peer& peer) { ask_peer(peer, api::FlushDprintf()); });
    return {};
  }

  Reply kill() {
    if (has_had_dprintf_) flush_records();
    if (!run_) return {api::RunState()};
    for_each_process([](Peer& peer) { peer.submit(api::Execute{Action::kKill}); });
    run_->child.send(SIGKILL);
    run_->killed = true;
    return wait_until([&] { return !run_; }) ? Reply{api::RunState()} : gave_up();
  }

  Reply detach() {
    for_each_process([](Peer& peer) { peer.submit(api::Execute{Action::kDetach}); });
    run_->detached = true;
    update_relay();
    // The program still writes to this terminal, and its status is still wanted.
    wait_until([&] { return !run_; });
    return {api::RunState()};
  }

  void interrupt(const std::shared_ptr<bool>& hopeless) override {
    *hopeless = true;
    if (run_ && run_->detached) {  // Ctrl-C is the program's again, and a second one gives the prompt back
      *hopeless = !run_->child.has_own_group();
      if (run_->child.has_own_group()) run_->child.send(SIGINT);
      return;
    }
    for_each_process([&](Peer& peer) {
      *hopeless = false;
      if (&peer != &current()) peer.submit(api::Execute{Action::kInterrupt});
    });
    if (&current() != &own()) Debuggee::interrupt(hopeless);
  }

  void on_event(Peer& peer, const api::Event& event) override {
    if (const auto* variable = event.as<api::Assigned>()) {
      (&peer == &own() || !run_ ? own_variables_ : run_->assigned)[variable->name] = variable->expression;
    }
    if (&peer == &own() || !run_ || run_->killed) return;
    if (const auto* taken = event.as<api::Numbered>()) settings_.note_number(taken->number);
    if (const auto* stop = event.as<api::Stopped>()) share(settings_.after_stop(*stop), peer);
    if (const auto* printed = event.as<api::Printed>(); printed != nullptr && printed->rank && run_->processes > 1)
      return printer_.event(
          {event, prefixed_lines(fmt::format("[rank {}] ", *printed->rank), commands::render(event))});
    const auto* exit = event.as<api::Exited>();
    if (exit == nullptr) return Debuggee::on_event(peer, event);
    share(settings_.after_exit(exit->ignore.value_or(api::IgnoreCounts())), peer);
    launches_.merge(exit->summary);
    if (run_->exits++ == 0 || exit->unbound.size() < run_->exit.unbound.size()) run_->exit = *exit;
  }

  void on_reply(Peer& peer, const Reply& reply) override {
    const auto* now = reply.as<api::RunState>();
    if (now != nullptr && now->ignore) share(settings_.after_continue(*now->ignore), peer);
  }

  int watched() const override { return listener_ ? listener_->descriptor() : -1; }

  void after_wait() override {
    while (protocol::Descriptor socket = listener_->accept()) {
      if (run_ && !run_->killed) welcome(add_peer(std::move(socket)));
    }
    if (const auto ending = run_ ? run_->child.ending() : std::nullopt) report_ending(*ending);
  }

  void welcome(Peer& peer) {
    ++run_->processes;
    if (focus_ == nullptr || focus_->ended()) focus_ = &peer;
    batch_status().idle.clear();
    peer.submit(api::LastNumber{.announce = true});
    if (!run_->detached) send_settings(peer, settings_.for_new_process(), /*reports_all=*/true);
    assign(peer, own_variables_);
    peer.submit(api::Execute{.action = Action::kRun, .background = true});
  }

  void report_ending(const Child::Ending& ending) {
    for (Peer& peer : peers_) {  // its last words may still be on their way
      for (pollfd wait = peer.waits_for(); poll(&wait, 1, 0) > 0; wait = peer.waits_for()) peer.pump();
    }
    const ProgramRun run = *std::exchange(run_, std::nullopt);
    update_relay();
    settings_.end_run();
    assign(own(), run.assigned);           // a script reads its counters after the program has ended
    unlink(socket_of(run.child).c_str());  // a process that is killed cannot remove it
    if (run.exits < run.processes) launches_.doubt("a process did not exit normally, and could not report them");
    const api::Exited exit{ending.status,
                           run.exit.unbound,
                           run.exit.ignore,
                           launches_.report(),
                           launches_.summary_at_exit.load(),
                           run.child.id(),
                           ending.signal != 0 ? std::optional(ending.signal) : std::nullopt};
    if (run.killed) return printer_.event({exit, fmt::format("[Process {} killed]\n", run.child.id())});
    status_ = ending.status;
    own().submit(exit.signal ? api::NoteExit{.signal = exit.signal} : api::NoteExit{exit.status});
    if (run.processes == 0) printer_.notice("The program never initialized CUDA, so no kernel was debugged.");
    printer_.event(exit);
  }

  SignalRelay relay_;  // first: the members below start threads
  std::optional<protocol::Listener> listener_;
  StartSettings start_;
  debugger::Host no_program_;
  debugger::Service own_service_{no_program_, commands::run_breakpoint_commands};
  debugger::LaunchTally& launches_ = own_service_.program().launches();
  agent::Server own_server_{own_service_};

  SharedSettings settings_;
  Variables own_variables_;  ///< as own() has them
  std::optional<ProgramRun> run_;
  Peer* focus_ = nullptr;
  int status_ = 0;
  bool has_had_dprintf_ = false;
};

}  // namespace

std::unique_ptr<Debuggee> open_program(const Options& options, const Printer& printer) {
  return std::make_unique<StartedProgram>(options, printer);
}

}  // namespace warpstop::cli
