#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace warpstop::commands {

enum class Style : uint8_t { kFunction, kFile, kVariable, kAddress, kDim, kAlert };

/// Text in a colour. Clients with no terminal get it without.
std::string styled(Style style, std::string_view text);
std::string without_styles(std::string_view text);

using Rows = std::vector<std::vector<std::string>>;
/// Rows as lines, with their cells in left-aligned columns.
std::string columns(const Rows& rows);
/// "a, b, c".
std::string comma_list(const std::vector<std::string>& words);
/// "1 thread", "2 threads".
std::string counted(uint64_t count, std::string_view noun);

/// The letters, digits and `_$:` at the end of a text: what completion replaces.
std::string_view last_word(std::string_view text);

}  // namespace warpstop::commands
