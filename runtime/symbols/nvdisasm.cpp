#include "runtime/symbols/nvdisasm.h"

#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>

#include "support/error.h"
#include "support/files.h"
#include "support/toolkit.h"

namespace warpstop::symbols {
namespace {

using Path = std::filesystem::path;

class MemoryFile {
 public:
  MemoryFile() : descriptor_(memfd_create("warpstop-nvdisasm", MFD_CLOEXEC)) {
    if (descriptor_ < 0) throw Error("cannot make a file for nvdisasm: {}", std::strerror(errno));
  }
  ~MemoryFile() { close(descriptor_); }
  MemoryFile(const MemoryFile&) = delete;
  MemoryFile& operator=(const MemoryFile&) = delete;

  int descriptor() const { return descriptor_; }
  Path path() const { return fmt::format("/proc/self/fd/{}", descriptor_); }

 private:
  int descriptor_;
};

Path find_nvdisasm() {
  Path tool = find_tool("nvdisasm");
  if (tool.empty())
    throw Error("disassembling needs nvdisasm, from the CUDA toolkit: put it on the PATH, or set CUDA_HOME");
  return tool;
}

pid_t spawn_with_files(std::vector<std::string> command, const MemoryFile& input, const MemoryFile& output) {
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, input.descriptor(), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&files, output.descriptor(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&files, output.descriptor(), STDERR_FILENO);
  posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);

  sigset_t none, all;
  sigemptyset(&none);
  sigfillset(&all);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setsigdefault(&attributes, &all);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

  std::vector<char*> arguments(command.size() + 1);
  for (size_t i = 0; i < command.size(); ++i) arguments[i] = command[i].data();
  char* no_environment = nullptr;  // the program's own may preload this library
  pid_t child = 0;
  const int error = posix_spawn(&child, arguments[0], &files, &attributes, arguments.data(), &no_environment);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (error != 0) throw Error("cannot start {}: {}", command[0], std::strerror(error));
  return child;
}

}  // namespace

std::string run_nvdisasm(ByteView cubin, std::vector<std::string> options) {
  options.insert(options.begin(), find_nvdisasm());
  options.emplace_back("/proc/self/fd/0");
  const MemoryFile input, output;
  write_file(input.path(), cubin);
  const pid_t child = spawn_with_files(std::move(options), input, output);
  // The status is not asked for: the debugged program may ignore SIGCHLD, or collect the child first.
  while (waitpid(child, nullptr, 0) < 0 && errno == EINTR) {
  }
  const Bytes text = read_file(output.path());
  return {reinterpret_cast<const char*>(text.data()), text.size()};
}

}  // namespace warpstop::symbols
