#pragma once

// The statements of a Python function, as far as its lines and indentation show them.

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace warpstop::symbols {

struct PythonStatement {
  uint32_t first = 0, last = 0;  ///< its own lines, without its block
  size_t indent = 0;
  size_t end = 0;  ///< the index of the first statement after its block
  std::string keyword, value;
  std::vector<std::string> targets;
  bool is_plain = false;  ///< an assignment with one `=`, to names alone
};

/// Of the function whose `def` or decorator is on line `first`; the `def` comes first. Throws an Error if none is
/// there.
std::vector<PythonStatement> read_python_function(std::span<const std::string> lines, uint32_t first);

}  // namespace warpstop::symbols
