#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace warpstop {

/// "512 bytes", "1.5 MiB".
std::string size_text(uint64_t bytes);
/// A whole number of bytes, or of K, M, G or T, which are powers of 1024 and may be followed by "B" or "iB".
/// Throws an Error if the text is anything else.
uint64_t parse_size(std::string_view text);

}  // namespace warpstop
