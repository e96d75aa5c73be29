#include "runtime/agent/log.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "support/words.h"

namespace warpstop::agent {

Log::Log(const Configuration& configuration) : level_(configuration.log_level) {
  if (configuration.log_file.empty()) return;
  file_ = protocol::Descriptor(open(configuration.log_file.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666));
  if (!file_) report(fmt::format("WARPSTOP_LOG: cannot open {}: {}", configuration.log_file, std::strerror(errno)));
}

void Log::write(LogLevel level, std::string_view message) const {
  if (level <= level_) report(message);
}

void Log::report(std::string_view text) const {
  // The prefix tells these lines from the program's, and one write keeps them together among those of other processes.
  const std::string lines = prefixed_lines(fmt::format("warpstop[{}]: ", getpid()), text);
  for (std::string_view rest = lines; !rest.empty();) {
    const ssize_t count = ::write(file_ ? file_.get() : STDERR_FILENO, rest.data(), rest.size());
    if (count < 0 && errno != EINTR) return;
    rest.remove_prefix(std::max<ssize_t>(count, 0));
  }
}

}  // namespace warpstop::agent
