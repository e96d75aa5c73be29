#include "tools/cli/target.h"

#include <sys/signalfd.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <nlohmann/json.hpp>

#include "support/words.h"
#include "tools/cli/signals.h"

namespace warpstop::cli {

commands::Result success(std::string command, const std::string& text) {
  return {{nullptr, text, text}, std::move(command)};
}

commands::Result failure(std::string command, std::string error) { return {{}, std::move(command), std::move(error)}; }

std::optional<commands::Table::Match> find_command(std::string_view line) {
  try {
    return commands::command_table().find(line);
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::optional<uint32_t> new_breakpoint(const commands::Result& result) {
  const bool describes_one = result.ok() && result.data && result.data->contains("site_count");
  if (!describes_one || result.command == "condition") return std::nullopt;
  return result.data->at("number").get<uint32_t>();
}

std::unique_ptr<Target> open_target(const Options& options, const Printer& printer) {
  if (options.mode == Options::Mode::kKernel || options.mode == Options::Mode::kOpen)
    return open_kernel(options, printer);
  if (options.mode == Options::Mode::kAttach) return open_process(options, printer);
  if (options.mode == Options::Mode::kRanks) return open_ranks(options, printer);
  return open_program(options, printer);
}

Target::Target(const Options& options, const Printer& printer)
    : options_(options), printer_(printer), signals_(take_over_signals(!options.checks())) {}

Peer& Target::add_peer(agent::Descriptor socket) {
  Peer& peer = peers_.emplace_back(std::move(socket), [this](Peer& from, const commands::Event& event) {
    batch_status_.note(event);
    on_event(from, event);
  });
  peer.attach();
  if (options_.verify) peer.verify(*options_.verify);
  return peer;
}

void Target::on_event(Peer& peer, const commands::Event& event) {
  if (event.kind == "verified") {
    verdicts_.add(*event.data);
    // It might wait for its kernel for ever.
    if (event.data->value("lost", false) && options_.mode == Options::Mode::kProgram) peer.submit("kill", {});
  }
  // With nobody to press Ctrl-C, waiting for such a kernel would never end.
  stuck_ |= options_.batch && event.kind == "breakpoint" && event.data->value("change", "") == "stuck";
  if (event.kind != "numbered") printer_.event(event);
}

bool Target::lost() const { return std::ranges::all_of(peers_, &Peer::closed); }

Target::Wakeup Target::wait(int input) {
  std::vector<pollfd> waits{{input, POLLIN}, {signals_.get(), POLLIN}, {watched(), POLLIN}};
  for (const Peer& peer : peers_) waits.push_back(peer.waits_for());
  poll(waits.data(), waits.size(), longest_wait());

  bool ctrl_c = false;
  for (signalfd_siginfo signal{}; read(signals_.get(), &signal, sizeof signal) > 0;) {
    ctrl_c |= signal.ssi_signo == SIGINT;
  }
  for (Peer& peer : peers_) {
    if (!peer.closed()) peer.pump();
  }
  after_wait();
  if (ctrl_c) return Wakeup::kCtrlC;
  return waits[0].revents != 0 ? Wakeup::kInput : Wakeup::kOther;
}

bool Target::wait_until(const std::function<bool()>& done) {
  std::shared_ptr<bool> hopeless;
  while (!done()) {
    if (stuck_ || (hopeless && *hopeless)) return false;
    if (wait() != Wakeup::kCtrlC) continue;
    if (hopeless) return done();
    hopeless = std::make_shared<bool>(false);
    interrupt(hopeless);
  }
  return true;
}

void Target::interrupt(const std::shared_ptr<bool>& hopeless) {
  current().submit("interrupt", [this, hopeless](const commands::Result& result) {
    if (!result.ok() || !result.text.empty())
      printer_.notice(result.ok() ? std::string(trim(result.text)) : result.error);
    *hopeless = !result.ok();
  });
}

commands::Result Target::ask(Peer& peer, const std::string& line, uint32_t least_number) {
  const auto answer = std::make_shared<std::optional<commands::Result>>();  // it may come after the user gave up
  const auto take = [this, &peer, answer](const commands::Result& result) {
    on_result(peer, result);
    *answer = result;
  };
  peer.submit(line, take, least_number);
  if (!wait_until([&] { return answer->has_value() || peer.closed(); })) return failure({}, kStillRunning);
  return answer->value_or(failure({}, "The program has ended."));
}

std::vector<std::string> Target::complete(const std::string& line) {
  const auto answer = std::make_shared<std::optional<std::vector<std::string>>>();
  Peer& peer = current();
  peer.complete(line, [answer](std::vector<std::string> lines) { *answer = std::move(lines); });
  while (!*answer && !peer.closed() && wait() != Wakeup::kCtrlC) {
  }
  return answer->value_or(std::vector<std::string>());
}

}  // namespace warpstop::cli
