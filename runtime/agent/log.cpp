#include "runtime/agent/log.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

namespace warpstop::agent {

Log::Log(const Configuration& configuration) : level_(configuration.log_level) {
  if (configuration.log_file.empty()) return;
  file_ = Descriptor(open(configuration.log_file.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666));
  if (!file_) report(fmt::format("WARPSTOP_LOG: cannot open {}: {}", configuration.log_file, std::strerror(errno)));
}

void Log::write(LogLevel level, std::string_view message) const {
  if (level <= level_) report(message);
}

void Log::report(std::string_view text) const {
  // The prefix tells these lines from the program's, and one write keeps them together among those of other processes.
  const std::string prefix = fmt::format("warpstop[{}]: ", getpid());
  std::string lines;
  while (!text.empty()) {
    const size_t end = std::min(text.find('\n'), text.size());
    lines.append(prefix).append(text.substr(0, end)).push_back('\n');
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  for (std::string_view rest = lines; !rest.empty();) {
    const ssize_t count = ::write(file_ ? file_.get() : STDERR_FILENO, rest.data(), rest.size());
    if (count < 0 && errno != EINTR) return;
    rest.remove_prefix(std::max<ssize_t>(count, 0));
  }
}

}  // namespace warpstop::agent
