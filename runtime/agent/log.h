#pragma once

#include <string_view>

#include "runtime/agent/configuration.h"
#include "runtime/protocol/socket.h"

namespace warpstop::agent {

/// Where the library writes: standard error, or the file of WARPSTOP_LOG. Any thread may use it.
class Log {
 public:
  /// To standard error, with the default level.
  Log() = default;
  /// If the file cannot be opened, says so and writes to standard error.
  explicit Log(const Configuration& configuration);

  /// A message of the library's own, if the level asks for it.
  void write(LogLevel level, std::string_view message) const;
  /// What the user asked to see, such as a stop or a command's output: written at every level.
  void report(std::string_view text) const;

 private:
  LogLevel level_ = LogLevel::kWarning;
  protocol::Descriptor file_;
};

}  // namespace warpstop::agent
