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
}  // namespace warpstop::commands
