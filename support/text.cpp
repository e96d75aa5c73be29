#include "support/text.h"

#include <cxxabi.h>
#include <fmt/core.h>

#include <cstdlib>
#include <memory>

namespace warpstop {

std::string printable(std::string_view text) {
  std::string safe;
  for (const char letter : text) {
    const auto code = static_cast<unsigned char>(letter);
    const bool control = (code < 0x20 && letter != '\t') || code == 0x7f;
    safe += control ? fmt::format("\\x{:02x}", code) : std::string(1, letter);
  }
  return safe;
}

std::string printable_lines(std::string_view text) {
  std::string lines;
  for (size_t end = text.find('\n'); end != std::string_view::npos; end = text.find('\n')) {
    lines += printable(text.substr(0, end)) + '\n';
    text.remove_prefix(end + 1);
  }
  return lines + printable(text);
}

std::string demangle(std::string_view symbol) {
  std::string name(symbol);
  if (!name.starts_with("_Z")) return name;
  const std::unique_ptr<char, decltype(&std::free)> plain(abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr),
                                                          &std::free);
  return plain ? plain.get() : name;
}

}  // namespace warpstop
