// `warpstop attach`: a program that has the library loaded, and that the CLI did not start.

#include <nlohmann/json.hpp>

#include "runtime/commands/text.h"
#include "support/text.h"
#include "tools/cli/ranks/reach.h"
#include "tools/cli/target.h"

namespace warpstop::cli {
namespace {

/// Nothing if the process does not answer: it may be suspended.
std::optional<Peer::Greeting> await_greeting(Peer& peer) {
  constexpr int kPatienceInMilliseconds = 5000;
  while (!peer.greeting() && !peer.closed()) {
    pollfd wait = peer.waits_for();
    if (poll(&wait, 1, kPatienceInMilliseconds) == 0) break;
    peer.pump();
  }
  return peer.greeting();
}

class AttachTarget final : public Target {
 public:
  AttachTarget(const Options& options, const Printer& printer) : Target(options, printer) {
    Reached reached = std::move(reach_processes(options.attach, printer).at(0));
    if (!await_greeting(add_peer(std::move(reached.socket))))
      throw Error("process {} does not answer", reached.process);
    introduce();
  }

  commands::Result execute(const std::string& line) override {
    commands::Result result = Target::execute(line);
    if (result.ok() && (result.command == "detach" || result.command == "kill")) attached_ = false;
    return result;
  }

  int finish() override {
    if (attached_) printer_.result("detach", {}, ask(current(), "detach"));
    return status_;
  }

 private:
  void introduce() {
    const auto& greeting = current().greeting();
    if (std::exchange(introduced_, true) || !greeting) return;
    printer_.notice(fmt::format("Attached to process {} ({}).{}", greeting->process, printable(greeting->program),
                                greeting->stopped ? "" : " No kernel is stopped; `continue` waits for one."));
  }

  void on_event(Peer& peer, const commands::Event& event) override {
    introduce();  // a stop comes right behind the greeting
    if (event.kind == "exited") {
      status_ = event.data->value("status", 0);
      attached_ = false;
    }
    Target::on_event(peer, event);
  }

  void after_wait() override {
    if (current().closed() && std::exchange(attached_, false)) {
      printer_.notice(fmt::format("[Process {} has gone]", options_.attach.processes[0]));
    }
  }

  bool introduced_ = false;
  bool attached_ = true;
  int status_ = 0;
};

}  // namespace

std::unique_ptr<Target> open_process(const Options& options, const Printer& printer) {
  return std::make_unique<AttachTarget>(options, printer);
}

void list_processes(const Options& options, const Printer& printer) {
  commands::Json processes = commands::Json::array();
  std::vector<std::vector<std::string>> rows{{"PID", "Rank", "State", "Program"}};
  for (auto& [host, process, socket] : reach_processes(options.attach, printer)) {
    Peer peer(std::move(socket), [](Peer&, const commands::Event&) {});
    const auto greeting = await_greeting(peer);
    const Peer::Greeting known = greeting.value_or(Peer::Greeting());
    const char* state = !greeting ? "silent" : known.stopped ? "stopped" : "running";
    processes.push_back({{"pid", process}, {"state", state}, {"program", known.program}});
    if (known.rank) processes.back()["rank"] = *known.rank;
    if (!host.empty()) processes.back()["host"] = host;
    rows.push_back({fmt::format("{}{}{}", host, host.empty() ? "" : ":", process),
                    known.rank ? std::to_string(*known.rank) : "-", state, printable(known.program)});
  }
  printer.event("processes", {{"processes", processes}},
                processes.empty() ? "No process of yours has the library loaded.\n" : commands::columns(rows));
}

}  // namespace warpstop::cli
