#pragma once

#include <deque>
#include <nlohmann/json.hpp>

#include "tools/cli/target.h"

namespace warpstop::cli::dap {

using commands::Json;

/// What a `launch` or `attach` request names, opened just as the command line would open it.
class Debuggee {
 public:
  /// Throws an Error that says what is wrong with the configuration.
  Debuggee(bool attach, const Json& configuration);

  Target& target() { return *target_; }
  /// Whether it waits for `run`.
  bool needs_starting() const { return needs_starting_; }
  /// False for "Run Without Debugging".
  bool debugs() const { return debugs_; }

  /// Runs a command and gives its data. Throws an Error if it fails.
  Json ask(const std::string& line);
  /// The oldest event that has not been taken.
  std::optional<commands::Event> next_event();

  /// A source file's path in the editor from the one that it was compiled under, and the reverse.
  std::string editors_path(const std::string& compiled) const;
  std::string compiled_path(const std::string& in_editor) const;

 private:
  void run_script(const agent::Script& script);

  Options options_;
  Printer printer_{false};
  std::deque<commands::Event> events_;
  std::map<std::string, std::string> source_map_;
  bool needs_starting_ = false, debugs_ = true;
  std::unique_ptr<Target> target_;
};

}  // namespace warpstop::cli::dap
