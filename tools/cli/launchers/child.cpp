#include "tools/cli/launchers/child.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <tuple>

#include "runtime/protocol/socket.h"
#include "support/child_process.h"
#include "support/error.h"
#include "support/words.h"
#include "tools/cli/launchers/signals.h"

namespace warpstop::cli {
namespace {

std::vector<std::string> environment_with(const std::map<std::string, std::string>& variables) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!variables.contains(std::string(*entry, std::strcspn(*entry, "=")))) entries.emplace_back(*entry);
  }
  for (const auto& [name, value] : variables) entries.push_back(fmt::format("{}={}", name, value));
  return entries;
}

/// 0 if it can be run, and else an errno.
int why_not_runnable(const std::filesystem::path& file) {
  if (access(file.c_str(), X_OK) != 0) return errno;
  std::error_code ignored;
  return is_regular_file(file, ignored) ? 0 : EACCES;
}

/// Between fork() and execve(), so it may not allocate.
void prepare_child(bool own_group, bool ignores_ctrl_c, int stream) {
  // A background group of the terminal's own session would be stopped when it reads.
  if (own_group) has_controlling_terminal() ? setsid() : setpgid(0, 0);
  if (ignores_ctrl_c) std::signal(SIGINT, SIG_IGN);
  if (inherited_signals().ignores_sigchld) std::signal(SIGCHLD, SIG_IGN);
  for (const int standard : {STDIN_FILENO, STDOUT_FILENO}) {
    if (stream >= 0) dup2(stream, standard);
  }
  sigprocmask(SIG_SETMASK, &inherited_signals().mask, nullptr);
}

Error start_failure(const std::string& name, int error) {
  return Error("Cannot start {}: {}.", name, std::strerror(error));
}

}  // namespace

bool has_controlling_terminal() {
  return static_cast<bool>(protocol::Descriptor(open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC)));
}

std::filesystem::path find_program(const std::string& name) {
  // As in gdb, a bare name means the program in the current folder before one on the PATH.
  const int error = why_not_runnable(name);
  if (error == 0) return name;
  if (name.find('/') == std::string::npos) {
    const char* path = std::getenv("PATH");
    for (const std::string_view folder : split(path != nullptr ? path : "/bin:/usr/bin", ':')) {
      if (auto file = std::filesystem::path(folder) / name; why_not_runnable(file) == 0) return file;
    }
  }
  throw start_failure(name, error);
}

// Not posix_spawn(), which cannot make a signal ignored, and leaves two of the C library's own signals ignored.
Child::Child(std::vector<std::string> command, const std::map<std::string, std::string>& variables, CtrlC ctrl_c,
             int stream)
    : own_group_(ctrl_c == CtrlC::kMisses) {
  const std::filesystem::path file = find_program(command[0]);
  std::vector<std::string> environment = environment_with(variables);
  const std::vector<char*> words = null_terminated(command), entries = null_terminated(environment);
  std::array<int, 2> ends{};
  protocol::checked(pipe2(ends.data(), O_CLOEXEC), "make a pipe");
  protocol::Descriptor failure_in(ends[0]), failure_out(ends[1]);

  id_ = fork();
  if (id_ < 0) throw start_failure(command[0], errno);
  if (id_ == 0) {
    prepare_child(own_group_, ctrl_c == CtrlC::kIgnored, stream);
    execve(file.c_str(), words.data(), entries.data());
    std::ignore = write(failure_out.get(), &errno, sizeof errno);
    _exit(EXIT_FAILURE);
  }
  failure_out.close();
  if (int error = 0; read(failure_in.get(), &error, sizeof error) > 0) {
    waitpid(id_, nullptr, 0);
    throw start_failure(command[0], error);
  }
}

std::optional<Child::Ending> Child::ending() {
  int status = 0;
  if (!ending_ && waitpid(id_, &status, WNOHANG) == id_) {
    ending_ = WIFSIGNALED(status) ? Ending{128 + WTERMSIG(status), WTERMSIG(status)} : Ending{WEXITSTATUS(status)};
  }
  return ending_;
}

void Child::send(int signal) const {
  if (!ending_) kill(own_group_ ? -id_ : id_, signal);
}

}  // namespace warpstop::cli
