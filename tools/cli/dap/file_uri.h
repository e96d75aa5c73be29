#pragma once

#include <string>
#include <string_view>

namespace warpstop::cli::dap {

/// `file:///my%20tree/a.cu` for an absolute path.
std::string to_file_uri(std::string_view path);
/// Throws an Error if it is not a `file:` URI.
std::string from_file_uri(std::string_view uri);

}  // namespace warpstop::cli::dap
