#pragma once

#include <unistd.h>

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <string>

#include "runtime/agent/configuration.h"
#include "runtime/agent/log.h"
#include "runtime/agent/server.h"
#include "runtime/agent/unattended_client.h"
#include "runtime/debugger/service.h"

namespace warpstop::agent {

/// The debugger inside a program. A process has one, which is never destroyed: other threads may launch kernels until
/// the very end. A forked child leaves its parent's alone, and starts its own if it needs one.
class Agent final : private debugger::Host {
 public:
  /// Starts it on first use, and returns once the breakpoints of the environment, or of the CLI that started the
  /// program, are in place. Throws an Error if it cannot start.
  static Agent& get();
  static bool started();
  /// Says that the program's launches cannot be intercepted: to the CLI if there is one, and else on standard error.
  static void report_failed_start(const std::string& reason);

  debugger::Service& service() { return service_; }
  UnattendedClient& unattended() { return unattended_; }
  const Configuration& configuration() const { return configuration_; }

 private:
  Agent();
  static void watch_process();
  void open_socket();
  bool connect_to_cli();
  void note_client_left();
  void end(int status);

  bool running() override;
  void run() override;
  void kill() override;
  void detach() override { on_its_own_ = true; }

  const Configuration configuration_;
  const Log log_;
  std::atomic<bool> has_cli_ = false;
  std::atomic<bool> on_its_own_ = false;  ///< its user knows that no CLI tends it any more
  const pid_t first_parent_ = getppid();

  std::mutex mutex_;
  std::condition_variable released_;
  bool running_ = false;  ///< until `run`, the thread that started the agent is held

  debugger::Service service_;
  Server server_;
  UnattendedClient unattended_;
};

}  // namespace warpstop::agent
