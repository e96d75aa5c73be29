#pragma once

#include <sys/types.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace warpstop::cli {

/// A program that the CLI has started. It shares the CLI's standard streams, and outlives this object.
class Child {
 public:
  struct Ending {
    int status = 0;  ///< as a shell reports it: 128 and more for a signal
    int signal = 0;
  };

  /// Starts it, with no shell, with `variables` added to the environment. Throws an Error if it cannot.
  /// A `stream` takes the place of its standard input and output.
  Child(std::vector<std::string> command, const std::map<std::string, std::string>& variables, int stream = -1);

  pid_t id() const { return id_; }
  /// Nothing while it runs. Never waits.
  std::optional<Ending> ending();
  void kill();

 private:
  pid_t id_ = 0;
  std::optional<Ending> ending_;
};

}  // namespace warpstop::cli
