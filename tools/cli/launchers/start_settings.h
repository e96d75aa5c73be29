#pragma once

#include <map>
#include <string>
#include <vector>

namespace warpstop::cli {

/// How the next `run` starts the program: what `--args` gave, and what commands have changed since.
class StartSettings {
 public:
  using Variables = std::map<std::string, std::string>;

  /// `own_variables` load the debugger into the program, so the user cannot change them.
  StartSettings(std::vector<std::string> command, Variables own_variables)
      : command_(std::move(command)), own_variables_(std::move(own_variables)) {}

  // Each takes the arguments of its command, and throws an Error if they are wrong.
  void set_arguments(std::string_view text);
  void set_variable(std::string_view text);

  std::string describe_arguments() const;
  const std::vector<std::string>& command() const { return command_; }
  /// Those to add to the CLI's environment.
  Variables variables() const;

 private:
  std::vector<std::string> command_;
  Variables own_variables_, users_variables_;
};

}  // namespace warpstop::cli
