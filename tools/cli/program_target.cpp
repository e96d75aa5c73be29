// `warpstop --args`: a program that the CLI starts.
//
// Each of its processes that initializes CUDA loads the library, which connects to the CLI and holds the process until
// it has been sent the breakpoints. Commands go to the process that is stopped. While there is none they go to a
// debugger in the CLI itself, which has no kernels but checks and numbers breakpoints just as the others will.

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <nlohmann/json.hpp>

#include "runtime/agent/configuration.h"
#include "runtime/agent/server.h"
#include "runtime/commands/block.h"
#include "runtime/commands/launch_tally.h"
#include "runtime/commands/table.h"
#include "support/toolkit.h"
#include "support/words.h"
#include "tools/cli/child.h"
#include "tools/cli/program_device.h"
#include "tools/cli/shared_settings.h"
#include "tools/cli/signals.h"
#include "tools/cli/target.h"

namespace warpstop::cli {
namespace {

using commands::Json;
using commands::Result;

struct HostWithNoProgram : control::Host {
  bool running() override { return false; }
  void run() override { throw Error("The program cannot be started from here."); }
  void kill() override {}
  void detach() override {}
};

std::filesystem::path find_library() {
  auto library = own_prefix() / "lib" / "libwarpstop.so";
  if (!exists(library)) throw Error("{} is missing", library.string());
  return library;
}

Result unfinished_block() {
  Result result = success("commands");
  result.more = true;
  return result;
}

std::string describe_ending(pid_t process, const Child::Ending& ending) {
  if (ending.signal != 0) {
    return fmt::format("[Process {} was ended by signal {}: {}]\n", process, ending.signal, strsignal(ending.signal));
  }
  if (ending.status != 0) return fmt::format("[Process {} exited with code {}]\n", process, ending.status);
  return fmt::format("[Process {} exited normally]\n", process);
}

class ProgramTarget final : public Target {
 public:
  ProgramTarget(const Options& options, const Printer& printer)
      : Target(options, printer),
        relay_(options.checks()),
        listener_(agent::socket_directory() / fmt::format("cli-{}.sock", getpid())) {
    variables_ = {{agent::kInjectionVariable, find_library()},
                  {agent::kCliVariable, listener_->path()},
                  {"WARPSTOP_SOCKET_DIR", listener_->path().parent_path()}};
    variables_.merge(variables_for_device(options.device, printer));
    if (const char* other = agent::other_injected_tool()) {
      printer.notice(fmt::format("{} names {}. The program gets warpstop instead.", agent::kInjectionVariable, other));
    }
    auto [near, far] = agent::socket_pair();
    own_server_.adopt(std::move(far));
    add_peer(std::move(near));
    update_relay();
    batch_status().set_idle(kNeverRun);
  }

  Result execute(const std::string& line) override {
    std::erase_if(peers_, [&](const Peer& peer) { return peer.closed() && &peer != &own() && &peer != focus_; });
    if (block_) return gather(line);
    block_ = commands::Block::opened_by(line);
    if (block_) return unfinished_block();
    const bool repeats_continue = std::exchange(continued_, false) && trim(line).empty();
    const std::string text = repeats_continue ? "continue" : line;
    const auto match = find_command(text);
    const std::string_view name = match ? match->command->name : "";
    if (name == "run") return start(match->arguments);
    if (name == "continue" && run_) return resume(text);
    if (name == "wait" && run_) return await_stop(success("wait"));
    if (name == "kill" && run_) return kill();
    if (name == "detach" && run_) return detach();
    if (name == "set summary") return ask(own(), text);  // the CLI sums up all the processes
    if (match && SharedSettings::covers(*match->command, stopped())) return change_setting(text);

    Peer& peer = current();
    Result result = ask(peer, text);
    return peer.ended() ? await_stop(std::move(result)) : result;  // a step can run to the end of its process
  }

  int finish() override {
    if (run_ && !run_->detached) printer_.result("kill", {}, kill());
    listener_.reset();
    return status_;
  }

 private:
  /// One run of the program.
  struct Run {
    Child child;
    unsigned processes = 0;                   ///< that have connected
    unsigned farewells = 0;                   ///< how many of them have said that they are ending
    std::optional<commands::Event> farewell;  ///< the "exited" event that lists the fewest unbound breakpoints
    bool killed = false, detached = false;
  };

  Peer& own() { return peers_.front(); }

  Peer& current() override {
    if (focus_ != nullptr && focus_->held()) return *focus_;
    const auto held = std::find_if(peers_.begin(), peers_.end(), [](const Peer& peer) { return peer.held(); });
    if (held != peers_.end()) {
      if (focus_ != &*held && run_ && run_->processes > 1 && held->greeting()) {
        printer_.notice(fmt::format("[Switching to process {}]", held->greeting()->process));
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

  /// A block is sent whole, at its `end`. A debugger that was left inside one would take all other lines for part of
  /// it.
  Result gather(const std::string& line) {
    if (block_->add(line)) return unfinished_block();
    const commands::Block block = *std::exchange(block_, std::nullopt);
    if (!block.refusal().empty()) return failure({}, block.refusal());
    Peer& asked = current();
    for (const std::string& each : block.lines()) asked.submit(each);
    Result result = ask(asked, "end");
    if (result.ok()) share(settings_.after_command(block.lines().front(), result), asked);
    return result;
  }

  Result change_setting(const std::string& line) {
    Peer& asked = current();
    Result result = ask(asked, line, settings_.next_number());
    if (result.ok()) share(settings_.after_command(line, result), asked);
    return result;
  }

  void share(const SharedSettings::Lines& lines, const Peer& knows_already) {
    for (Peer& peer : peers_) {
      if (&peer != &knows_already && !peer.ended()) send_settings(peer, lines, /*reports_all=*/false);
    }
  }

  /// A breakpoint that cannot be set is always reported.
  void send_settings(Peer& peer, const SharedSettings::Lines& lines, bool reports_all) {
    for (const SharedSettings::Line& line : lines) {
      const auto check = [this, &peer, line, reports_all](const Result& result) {
        const uint32_t number = new_breakpoint(result).value_or(0);
        if (number == line.number && (result.ok() || !reports_all)) return;
        // The process has set one of its own just before. Under another number this one would escape `delete`.
        if (number != 0) peer.submit(fmt::format("delete {}", number));
        const std::string message = fmt::format("`{}` failed in the program: {}", line.text,
                                                result.ok() ? "Its number is taken. Set it again." : result.error);
        printer_.notice(message);
        if (line.number != 0) batch_status().note_undebugged(message);
      };
      peer.submit(line.text, check, line.number);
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

  Result start(std::string_view arguments) {
    if (run_) return failure("run", "The program is already running. Use `kill` first to start it again.");
    if (!arguments.empty() && arguments != "&") return failure("run", "Give the program's arguments after --args.");
    try {
      // With nobody to interrupt a kernel, the program stays in the group that a job's scheduler would signal.
      const bool unattended = options_.checks() || (options_.batch && !has_controlling_terminal());
      const auto no_signal_is_relayed = SignalRelay::hold();
      run_.emplace(
          Run{Child(options_.program, variables_, unattended ? Child::CtrlC::kReaches : Child::CtrlC::kMisses)});
      update_relay();
    } catch (const Error& error) {
      return failure("run", error.what());
    }
    if (batch_status().is_idle()) batch_status().set_idle("The program never initialized CUDA with the debugger.");
    status_ = 0;
    own_service_.launches().clear();
    return arguments == "&" ? success("run") : await_stop(success("run"));
  }

  Result resume(const std::string& line) {
    const bool in_background = trim(line).ends_with('&');
    continued_ = !in_background;
    Result result = success("continue");
    // In the background, because the next stop may be another process's.
    if (current().held()) result = ask(current(), in_background ? line : line + " &");
    return in_background || !result.ok() ? result : await_stop(std::move(result));
  }

  Result await_stop(Result result) {
    return wait_until([&] { return !run_ || current().held(); }) ? std::move(result)
                                                                 : failure(result.command, kStillRunning);
  }

  Result kill() {
    for_each_process([](Peer& peer) { peer.submit("kill"); });
    run_->child.send(SIGKILL);
    run_->killed = true;
    return wait_until([&] { return !run_; }) ? success("kill") : failure("kill", kStillRunning);
  }

  Result detach() {
    for_each_process([](Peer& peer) { peer.submit("detach"); });
    run_->detached = true;
    update_relay();
    // The program still writes to this terminal, and its status is still wanted.
    wait_until([&] { return !run_; });
    return success("detach");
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
      if (&peer != &current()) peer.submit("interrupt");
    });
    if (&current() != &own()) Target::interrupt(hopeless);
  }

  void on_event(Peer& peer, const commands::Event& event) override {
    if (&peer == &own() || !run_ || run_->killed) return;
    if (event.kind == "numbered") settings_.note_number(event.data->value("number", 0U));
    if (event.kind == "stopped") share(settings_.after_stop(*event.data), peer);
    if (event.kind != "exited") return Target::on_event(peer, event);
    share(settings_.after_exit(*event.data), peer);
    ++run_->farewells;
    if (event.data->contains("summary")) own_service_.launches().merge(event.data->at("summary"));
    const auto unbound = [](const commands::Event& of) { return of.data->value("unbound", Json::array()).size(); };
    if (!run_->farewell || unbound(event) < unbound(*run_->farewell)) run_->farewell = event;
  }

  void on_result(Peer& peer, const Result& result) override {
    if (result.command == "continue" && result.ok()) share(settings_.after_continue(*result.data), peer);
  }

  int watched() const override { return listener_ ? listener_->descriptor() : -1; }

  void after_wait() override {
    while (agent::Descriptor socket = listener_->accept()) {
      if (run_ && !run_->killed) welcome(add_peer(std::move(socket)));
    }
    if (const auto ending = run_ ? run_->child.ending() : std::nullopt) report_ending(*ending);
  }

  void welcome(Peer& peer) {
    ++run_->processes;
    if (focus_ == nullptr || focus_->ended()) focus_ = &peer;
    batch_status().set_idle({});
    if (!run_->detached) send_settings(peer, settings_.for_new_process(), /*reports_all=*/true);
    peer.submit("run &");
  }

  void report_ending(const Child::Ending& ending) {
    for (Peer& peer : peers_) {  // its last words may still be on their way
      for (pollfd wait = peer.waits_for(); poll(&wait, 1, 0) > 0; wait = peer.waits_for()) peer.pump();
    }
    const Run run = *std::exchange(run_, std::nullopt);
    update_relay();
    settings_.end_run();
    unlink(socket_of(run.child).c_str());  // a process that is killed cannot remove it
    Json data = run.farewell ? *run.farewell->data : Json{{"unbound", Json::array()}};
    data.update({{"pid", run.child.id()}, {"status", ending.status}});
    if (ending.signal != 0) data["signal"] = ending.signal;
    if (run.farewells < run.processes)
      own_service_.launches().doubt("a process did not exit normally, and could not report them");
    if (run.killed) return printer_.event("exited", data, fmt::format("[Process {} killed]\n", run.child.id()));

    status_ = ending.status;
    if (run.processes == 0) printer_.notice("The program never initialized CUDA, so no kernel was debugged.");
    const std::string text = (run.farewell ? run.farewell->text : "") + describe_ending(run.child.id(), ending);
    printer_.event(own_service_.launches().added_to({{std::make_shared<Json>(std::move(data)), text, text}, "exited"}));
  }

  SignalRelay relay_;  // first: the members below start threads
  std::optional<agent::Listener> listener_;
  std::map<std::string, std::string> variables_;
  HostWithNoProgram no_program_;
  commands::Service own_service_{no_program_};
  agent::Server own_server_{own_service_};

  SharedSettings settings_;
  std::optional<commands::Block> block_;  ///< that is taking lines
  bool continued_ = false;                ///< so that Enter repeats it
  std::optional<Run> run_;
  Peer* focus_ = nullptr;
  int status_ = 0;
};

}  // namespace

std::unique_ptr<Target> open_program(const Options& options, const Printer& printer) {
  return std::make_unique<ProgramTarget>(options, printer);
}

}  // namespace warpstop::cli
