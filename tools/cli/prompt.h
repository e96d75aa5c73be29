#pragma once

#include <memory>
#include <optional>
#include <string>

#include "tools/cli/connections/debuggee.h"

namespace warpstop::cli {

constexpr const char* prompt_text(bool continues) { return continues ? ">" : "(warpstop) "; }

/// Where commands come from once -ex and -x are done. While it waits, the debuggee's events are still printed.
class Prompt {
 public:
  virtual ~Prompt() = default;

  /// The next line, or nothing at the end of input. `continues` says that it belongs to the command before it.
  virtual std::optional<std::string> read(bool continues) = 0;
};

/// With line editing, history and completion on a terminal; else standard input is read as a command file is.
std::unique_ptr<Prompt> open_prompt(Debuggee& debuggee, Printer& printer, bool json);

}  // namespace warpstop::cli
