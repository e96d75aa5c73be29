#include "runtime/control/kernel_patterns.h"

#include <fnmatch.h>

#include "runtime/symbols/names.h"

namespace warpstop::control {

bool matches_kernel(const std::string& pattern, std::string_view kernel) {
  if (symbols::names_symbol(pattern, kernel)) return true;
  const symbols::FunctionName name = symbols::FunctionName::of(kernel);
  const auto fits = [&](const std::string& text) { return fnmatch(pattern.c_str(), text.c_str(), 0) == 0; };
  return fits(name.qualified) || fits(name.plain()) || fits(std::string(kernel));
}

bool is_kernel_pattern(std::string_view text) {
  if (text.find("operator") != std::string_view::npos) return false;
  return text.ends_with('*') || text.find_first_of("*?", 1) < text.find_first_of("<(");
}

}  // namespace warpstop::control
