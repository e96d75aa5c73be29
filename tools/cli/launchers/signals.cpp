#include "tools/cli/launchers/signals.h"

#include <sys/signalfd.h>
#include <unistd.h>

#include <mutex>

#include "support/signals.h"

namespace warpstop::cli {
namespace {

std::recursive_mutex relay_mutex;
SignalRelay::Program relayed_program;

bool is_ignored(int signal) {
  struct sigaction action {};
  sigaction(signal, nullptr, &action);
  return action.sa_handler == SIG_IGN;
}

/// Lets a blocked signal do what it does by default. It returns only if that is to stop, and the CLI is continued.
void suffer_signal(int signal) {
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, signal);
  pthread_sigmask(SIG_UNBLOCK, &only, nullptr);
  raise(signal);
  pthread_sigmask(SIG_BLOCK, &only, nullptr);
}

void end_program(const SignalRelay::Program& program, int signal) {
  for (const std::filesystem::path& socket : program.sockets) unlink(socket.c_str());
  if (program.id == 0 || (program.detached && signal == SIGPIPE)) return;
  kill(program.own_group ? -program.id : program.id, program.detached ? signal : SIGKILL);
}

void relay_signal(int signal) {
  const std::lock_guard lock(relay_mutex);
  const auto as_terminal_would = [](int sent) {
    if (relayed_program.own_group) killpg(relayed_program.id, sent);
  };
  if (signal == SIGWINCH) return as_terminal_would(signal);
  if (signal == SIGTSTP) {
    as_terminal_would(SIGSTOP);  // a session with no shell in it discards SIGTSTP
    suffer_signal(signal);
    return as_terminal_would(SIGCONT);
  }
  end_program(relayed_program, signal);
  suffer_signal(signal);
}

void start_relay(bool ctrl_c_ends) {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGPIPE, SIGTERM, SIGTSTP, SIGWINCH}) {
    const bool has_effect = !is_ignored(signal) && sigismember(&inherited_signals().mask, signal) == 0;  // see nohup
    if (has_effect && (signal != SIGINT || ctrl_c_ends)) sigaddset(&signals, signal);
  }
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  start_detached([signals] {
    for (int signal = 0; sigwait(&signals, &signal) == 0;) relay_signal(signal);
  });
}

}  // namespace

const InheritedSignals& inherited_signals() {
  static const InheritedSignals first = [] {
    InheritedSignals now{.ignores_sigchld = is_ignored(SIGCHLD)};
    pthread_sigmask(SIG_BLOCK, nullptr, &now.mask);
    return now;
  }();
  return first;
}

protocol::Descriptor take_over_signals(bool ctrl_c) {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGCHLD);
  if (ctrl_c) sigaddset(&signals, SIGINT);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::signal(SIGCHLD, SIG_DFL);  // if the CLI's parent ignored it, a program's status would be lost
  return protocol::Descriptor(protocol::checked(signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK), "watch signals"));
}

SignalRelay::SignalRelay(bool ctrl_c_ends) {
  static std::once_flag started;
  std::call_once(started, start_relay, ctrl_c_ends);
}

std::unique_lock<std::recursive_mutex> SignalRelay::hold() { return std::unique_lock(relay_mutex); }

void SignalRelay::follow(Program program) {
  const std::lock_guard lock(relay_mutex);
  relayed_program = std::move(program);
}

}  // namespace warpstop::cli
