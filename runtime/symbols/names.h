#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace warpstop::symbols {

/// A symbol, demangled and taken apart.
struct FunctionName {
  std::string qualified;                ///< `ns::scale<float>`: no return type and no parameters
  std::vector<std::string> parameters;  ///< their types
  bool has_parameters = false;          ///< false for `extern "C"`, whose symbols do not tell them

  /// Also understands the `$kernel$callee` symbols of optimized code.
  static FunctionName of(std::string_view symbol);
  std::string plain() const;  ///< `scale`
};

/// Whether what a user typed names a symbol: the symbol itself, or its C++ name with or without leading namespaces,
/// template arguments and parameters. Spaces do not matter.
bool names_symbol(std::string_view typed, std::string_view symbol);

/// Whether what a user typed names a path: all of it, or its last components.
bool names_path(std::string_view typed, std::string_view path);

}  // namespace warpstop::symbols
