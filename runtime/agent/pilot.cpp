#include "runtime/agent/pilot.h"

#include <unistd.h>

#include <algorithm>
#include <future>
#include <nlohmann/json.hpp>

namespace warpstop::agent {

Pilot::Pilot(commands::Service& service, const Server& server, const Configuration& configuration, const Log& log)
    : service_(service),
      server_(server),
      configuration_(configuration),
      log_(log),
      client_(service.connect([this](const commands::Event& event) { on_event(event); })) {}

void Pilot::on_event(const commands::Event& event) {
  const std::lock_guard lock(mutex_);
  if (event.kind == "stopped") stop_ = event;
  if (event.kind == "held" || event.kind == "resumed") stop_is_new_ = event.kind == "held";
  changed_.notify_all();

  const bool shown_elsewhere = server_.attached() || (event.kind == "stopped" && handler_);
  if (shown_elsewhere || event.kind == "resumed") {
    log_.write(LogLevel::kInfo, event.text);
  } else if (event.kind == "notice" || event.kind == "breakpoint") {
    log_.write(LogLevel::kWarning, event.text);
  } else {
    log_.report(event.text);
  }
  // A kernel that cannot leave the GPU gives no stop, so a job that is to be killed at one would hang.
  const bool stuck = event.kind == "breakpoint" && event.data->value("change", "") == "stuck";
  if (stuck && !server_.attached() && std::ranges::count(configuration_.on_stop, "kill") != 0) {
    service_.submit(client_, "kill", [](const commands::Result&) {});
  }
}

commands::Result Pilot::execute(const std::string& line) {
  log_.write(LogLevel::kDebug, "command: " + line);
  const auto promise = std::make_shared<std::promise<commands::Result>>();
  service_.submit(client_, line, [promise](const commands::Result& result) { promise->set_value(result); });
  return promise->get_future().get();
}

/// True if the line is part of a command that goes on.
bool Pilot::run_and_log(const ScriptLine& line) {
  log_.write(LogLevel::kDebug, "command: " + line.text);
  const auto done = std::make_shared<std::promise<bool>>();
  // Logged from the callback, because the process may end as soon as that has run.
  service_.submit(client_, line.text, [this, done, origin = line.origin](const commands::Result& result) {
    log_.report(result.text);
    if (!result.ok()) log_.write(LogLevel::kError, fmt::format("{}: {}", origin, result.error));
    done->set_value(result.more);
  });
  return done->get_future().get();
}

void Pilot::run_script(const Script& script) {
  bool unfinished = false;
  for (const ScriptLine& line : script) unfinished = run_and_log(line);
  if (!unfinished) return;
  log_.write(LogLevel::kError, fmt::format("{}: {}", script.back().origin, kListHasNoEnd));
  while (unfinished) unfinished = run_and_log({"end", script.back().origin});
}

void Pilot::set_stop_handler(StopHandler handler) {
  const std::lock_guard lock(mutex_);
  handler_ = std::move(handler);
}

void Pilot::tend_stops() {
  while (true) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return stop_is_new_; });
    stop_is_new_ = false;
    const StopHandler handler = handler_;
    const commands::Event stop = stop_;
    lock.unlock();

    if (handler) {
      call_handler(handler, stop);
    } else if (server_.attached() || !run_stop_commands()) {
      invite();
      continue;
    }
    if (service_.stopped()) execute("continue &");
  }
}

void Pilot::call_handler(const StopHandler& handler, const commands::Event& stop) const {
  try {
    handler(stop);
  } catch (const std::exception& error) {  // the C++ wrapper throws when a command fails
    log_.write(LogLevel::kError, fmt::format("The stop handler failed: {}", error.what()));
  }
}

/// False if the stop is to be left as it is.
bool Pilot::run_stop_commands() {
  for (const std::string& line : configuration_.on_stop) {
    if (line != "wait") {
      run_and_log({line, "WARPSTOP_ON_STOP"});
    } else if (can_wait_) {
      const std::lock_guard lock(mutex_);
      stop_is_new_ = false;  // the stops of the steps before it
      return false;
    } else {
      log_.report("Nobody can attach to this process, so it goes on.");
    }
  }
  return true;
}

void Pilot::invite() const {
  if (service_.stopped() && !server_.attached()) {
    log_.report(fmt::format("Waiting. To debug this stop, run: warpstop attach {}", getpid()));
  }
}

}  // namespace warpstop::agent
