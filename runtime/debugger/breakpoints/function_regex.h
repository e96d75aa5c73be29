#pragma once

#include <regex.h>

#include <string>
#include <vector>

#include "runtime/symbols/symbols.h"

namespace warpstop::debugger {

/// `REGEX` or `FILE:REGEX`, as `rbreak` takes them. It is a POSIX basic regular expression, as in gdb.
class FunctionRegex {
 public:
  /// Throws an Error if it is malformed, or of a form that could take very long.
  explicit FunctionRegex(std::string_view text);
  ~FunctionRegex() { regfree(&compiled_); }
  FunctionRegex(const FunctionRegex&) = delete;
  FunctionRegex& operator=(const FunctionRegex&) = delete;

  /// The functions whose names hold a match, sorted. A name has its namespaces and template arguments.
  std::vector<std::string> functions_in(const symbols::Symbols& symbols) const;

 private:
  std::string file_;
  regex_t compiled_{};
};

}  // namespace warpstop::debugger
