#include "runtime/debugger/breakpoints/function_regex.h"

#include <algorithm>
#include <array>
#include <set>

#include "runtime/debugger/breakpoints/location.h"
#include "runtime/symbols/names.h"
#include "support/error.h"

namespace warpstop::debugger {
namespace {

/// Counted repeats and back-references can cost the C library exponential time or memory, in the user's process.
bool is_costly_regex(std::string_view text) {
  for (size_t at = text.find('\\'); at != text.npos && at + 1 < text.size(); at = text.find('\\', at + 2)) {
    if (std::string_view("{123456789").find(text[at + 1]) != text.npos) return true;
  }
  return false;
}

/// Without the compiler's own helpers. Of a function that is always inlined, only the plain name is known.
std::set<std::string> names_of_functions(const symbols::Symbols& symbols) {
  std::set<std::string> names, plain;
  for (const cubin::Symbol& symbol : symbols.cubin().symbols()) {
    if (!symbol.is_function() || !symbol.is_defined()) continue;
    const symbols::Name name = symbols::Name::of_symbol(symbol.name);
    names.insert(name.qualified());
    plain.insert(name.plain());
  }
  for (const std::string& name : symbols.function_names()) {
    if (!plain.contains(name)) names.insert(name);
  }
  std::erase_if(names, [](const std::string& name) { return name.empty() || name.find("__cuda_") != name.npos; });
  return names;
}

}  // namespace

FunctionRegex::FunctionRegex(std::string_view text) {
  constexpr size_t kLongestRegex = 256;
  std::tie(file_, text) = api::split_file(text);
  if (text.size() > kLongestRegex || is_costly_regex(text)) {
    throw Error("A regular expression has at most {} bytes, and no \\{{N\\}} or back-reference.", kLongestRegex);
  }
  if (const int failure = regcomp(&compiled_, std::string(text).c_str(), REG_NOSUB); failure != 0) {
    std::array<char, 128> reason{};
    regerror(failure, &compiled_, reason.data(), reason.size());
    throw Error("Invalid regular expression: {}.", reason.data());
  }
}

std::vector<std::string> FunctionRegex::functions_in(const symbols::Symbols& symbols) const {
  std::vector<std::string> found;
  for (const std::string& name : names_of_functions(symbols)) {
    if (regexec(&compiled_, name.c_str(), 0, nullptr, 0) == 0 &&
        !sites_in_file(symbols.find_function(name), file_, symbols).empty())
      found.push_back(name);
  }
  return found;
}

}  // namespace warpstop::debugger
