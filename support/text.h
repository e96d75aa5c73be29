#pragma once

#include <string>
#include <string_view>

namespace warpstop {

/// Text from a binary or a source file, made safe for a terminal: control characters but tab become \xNN.
std::string printable(std::string_view text);
/// The same, but line ends are kept too.
std::string printable_lines(std::string_view text);

/// The C++ name behind a linker symbol, or the symbol itself if it is not mangled.
std::string demangle(std::string_view symbol);

}  // namespace warpstop
