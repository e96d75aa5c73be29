#include "tools/cli/child.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <filesystem>

#include "support/error.h"

namespace warpstop::cli {
namespace {

std::vector<char*> null_terminated(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

std::vector<std::string> environment_with(const std::map<std::string, std::string>& variables) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!variables.contains(std::string(*entry, std::strcspn(*entry, "=")))) entries.emplace_back(*entry);
  }
  for (const auto& [name, value] : variables) entries.push_back(fmt::format("{}={}", name, value));
  return entries;
}

}  // namespace

Child::Child(std::vector<std::string> command, const std::map<std::string, std::string>& variables, int stream) {
  std::vector<std::string> environment = environment_with(variables);
  // As in gdb, a bare name means the program in the current folder before one on the PATH.
  std::error_code missing;
  const bool is_here = std::filesystem::is_regular_file(command[0], missing) && access(command[0].c_str(), X_OK) == 0;

  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  for (const int standard : {STDIN_FILENO, STDOUT_FILENO}) {
    if (stream >= 0) posix_spawn_file_actions_adddup2(&files, stream, standard);
  }
  const int error =
      (is_here ? posix_spawn : posix_spawnp)(&id_, command[0].c_str(), &files, &attributes,
                                             null_terminated(command).data(), null_terminated(environment).data());
  posix_spawn_file_actions_destroy(&files);
  posix_spawnattr_destroy(&attributes);
  if (error != 0) throw Error("Cannot start {}: {}.", command[0], std::strerror(error));
}

std::optional<Child::Ending> Child::ending() {
  int status = 0;
  if (!ending_ && waitpid(id_, &status, WNOHANG) == id_) {
    ending_ = WIFSIGNALED(status) ? Ending{128 + WTERMSIG(status), WTERMSIG(status)} : Ending{WEXITSTATUS(status)};
  }
  return ending_;
}

void Child::kill() {
  if (!ending_) ::kill(id_, SIGKILL);
}

}  // namespace warpstop::cli
