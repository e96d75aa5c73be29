#include "tools/cli/connections/debuggee.h"

#include <sys/signalfd.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "runtime/commands/render/render.h"
#include "support/words.h"
#include "tools/cli/launchers/signals.h"

namespace warpstop::cli {

bool ends_debugging(const api::Reply& reply) {
  const auto* now = reply.as<api::RunState>();
  return now != nullptr && (now->state == api::ProgramState::kKilled || now->state == api::ProgramState::kDetached);
}

std::unique_ptr<Debuggee> open_debuggee(const Options& options, const Printer& printer) {
  if (options.mode == Options::Mode::kKernel || options.mode == Options::Mode::kOpen)
    return open_kernel(options, printer);
  if (options.mode == Options::Mode::kAttach) return open_process(options, printer);
  if (options.mode == Options::Mode::kRanks) return open_ranks(options, printer);
  return open_program(options, printer);
}

Debuggee::Debuggee(const Options& options, const Printer& printer)
    : options_(options), printer_(printer), signals_(take_over_signals(!options.ends_at_ctrl_c())) {}

void Debuggee::perform_and_print(std::string_view command) {
  printer_.result(command, {}, execute({.command = command}));
}

Peer& Debuggee::add_peer(protocol::Descriptor socket) {
  Peer& peer = peers_.emplace_back(std::move(socket), [this](Peer& from, const api::Event& event) {
    batch_status_.note(event);
    if (const auto* output = event.as<api::Output>(); output != nullptr && output->quits()) quitting_ = *output;
    // A program's ranks are not the CLI's own debugger, which has inherited the CLI's.
    const auto& greeting = from.greeting();
    rank_of_event_ = greeting && greeting->pid != getpid() ? greeting->rank : std::nullopt;
    if (rank_of_event_) {
      ranks_heard_.insert(*rank_of_event_);
      job_size_ = std::max(job_size_, greeting->job_size);
    }
    on_event(from, event);
  });
  peer.submit(protocol::Attach());
  return peer;
}

bool Debuggee::awaits_start(const Peer& peer) const {
  return peer.greeting() && peer.greeting()->waiting && !started_.contains(&peer);
}

api::Request Debuggee::starting(Peer& peer, api::Request request) {
  auto* execute = request.as<api::Execute>();
  if (execute == nullptr || !awaits_start(peer)) return request;
  if (execute->action == api::Action::kContinue) execute->action = api::Action::kRun;
  if (execute->ends_debugging()) peer.submit(api::Execute{.action = api::Action::kRun, .background = true});
  if (execute->action == api::Action::kRun || execute->ends_debugging()) started_.insert(&peer);
  return request;
}

void Debuggee::on_event(Peer& peer, const api::Event& event) {
  if (const auto* report = event.as<api::Verified>()) {
    verdicts_.add(*report);
    // It might wait for its kernel for ever.
    if (report->lost && options_.mode == Options::Mode::kProgram) peer.submit(api::Execute{api::Action::kKill});
  }
  // With nobody to press Ctrl-C, waiting for such a kernel would never end.
  stuck_ |= options_.batch && is(event, api::BreakpointChange::kStuck);
  if (!event.is<api::Numbered, api::Assigned>()) printer_.event(event);
}

bool Debuggee::lost() const { return std::ranges::all_of(peers_, &Peer::closed); }

Debuggee::Wakeup Debuggee::wait(int input) {
  constexpr ptrdiff_t kFirstPeer = 3;
  std::vector<pollfd> waits{{input, POLLIN}, {signals_.get(), POLLIN}, {watched(), POLLIN}};
  for (const Peer& peer : peers_) waits.push_back(peer.waits_for());
  poll(waits.data(), waits.size(), longest_wait());

  bool ctrl_c = false;
  for (signalfd_siginfo signal{}; read(signals_.get(), &signal, sizeof signal) > 0;) {
    ctrl_c |= signal.ssi_signo == SIGINT;
  }
  // Only those that are ready, or a command to N ranks would take N reads for each of its N answers.
  auto wait = waits.begin() + kFirstPeer;
  for (auto peer = peers_.begin(); wait != waits.end(); ++peer, ++wait) {
    if (wait->revents != 0) peer->pump();
  }
  after_wait();
  ctrl_c_in_line_ |= ctrl_c;
  if (ctrl_c) return Wakeup::kCtrlC;
  return waits[0].revents != 0 ? Wakeup::kInput : Wakeup::kOther;
}

bool Debuggee::wait_until(const std::function<bool()>& done) {
  std::shared_ptr<bool> hopeless;
  while (!done()) {
    if (stuck_ || (hopeless && *hopeless)) return false;
    // Not before the stop is left, or the next request would still find it.
    const Wakeup wakeup = wait(urgent_input_ >= 0 && awaits_program_ && !current().held() ? urgent_input_ : -1);
    if (wakeup == Wakeup::kInput) return done();
    if (wakeup != Wakeup::kCtrlC) continue;
    saw_ctrl_c_ = options_.check.has_value();
    if (hopeless || saw_ctrl_c_) return done();
    hopeless = std::make_shared<bool>(false);
    interrupt(hopeless);
  }
  return true;
}

void Debuggee::interrupt(const std::shared_ptr<bool>& hopeless) {
  const api::Request request = api::Execute{api::Action::kInterrupt};
  current().submit(request, [this, hopeless, request](const api::Reply& reply) {
    const std::string text(reply.failure ? reply.failure->what() : trim(commands::render(request, reply.data)));
    if (!text.empty()) printer_.notice(text);
    *hopeless = !reply.ok();
  });
}

api::Reply Debuggee::ask_peer(Peer& peer, const api::Request& request) {
  const auto answer = std::make_shared<std::optional<api::Reply>>();  // it may come after the user gave up
  peer.submit(request, [this, &peer, answer](const api::Reply& reply) { on_reply(peer, answer->emplace(reply)); });
  const auto done = [&] { return answer->has_value() || peer.closed(); };
  const bool is_scripts = in_script_ && !request.is<api::Execute, api::SaveSnapshot, api::SearchMemory>();
  while ((is_scripts || request.is<api::CompleteWord>()) && !done()) {
    if (wait() == Wakeup::kCtrlC) return gave_up();  // which is meant for the Tab or the script, and not for the kernel
  }
  if (!wait_until(done)) return gave_up();
  return std::move(*answer).value_or(failure(api::ErrorKind::kNotRunning, "The program has ended."));
}

}  // namespace warpstop::cli
