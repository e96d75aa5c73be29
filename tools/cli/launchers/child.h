#pragma once

#include <sys/types.h>

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace warpstop::cli {

/// The file that a command's first word names. Throws an Error if there is none that can be run.
std::filesystem::path find_program(const std::string& name);

bool has_controlling_terminal();

/// A program that the CLI has started. It shares the CLI's standard streams, has the signal dispositions and the mask
/// that the CLI was given, and outlives this object.
class Child {
 public:
  struct Ending {
    int status = 0;  ///< as a shell reports it: 128 and more for a signal
    int signal = 0;
  };

  /// What becomes of the SIGINT that a terminal sends to the CLI's whole process group.
  enum class CtrlC : uint8_t {
    kReaches,
    kMisses,   ///< the program gets a process group of its own. It can still read and write the terminal
    kIgnored,  ///< for a helper such as ssh, which may have to open /dev/tty
  };

  /// Starts it, with no shell, with `variables` added to the environment. Throws an Error if it cannot.
  /// A `stream` takes the place of its standard input and output.
  Child(std::vector<std::string> command, const std::map<std::string, std::string>& variables, CtrlC ctrl_c,
        int stream = -1);

  pid_t id() const { return id_; }
  bool has_own_group() const { return own_group_; }
  /// Nothing while it runs. Never waits.
  std::optional<Ending> ending();
  /// With a process group of its own, to all of that.
  void send(int signal) const;

 private:
  pid_t id_ = 0;
  bool own_group_ = false;
  std::optional<Ending> ending_;
};

}  // namespace warpstop::cli
