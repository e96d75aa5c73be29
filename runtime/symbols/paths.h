#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace warpstop::symbols {

/// A path without `.` and `..`. It is the same file, even where `..` follows a symbolic link.
std::filesystem::path tidy_path(const std::filesystem::path& path);

/// The path of a file in a line table. ptxas leaves in it the escapes of PTX: `donn\303\251es`.
std::string recorded_path(std::string_view directory, std::string_view name);

/// Whether what a user typed names a path: all of it, its last components, or the same file by way of symbolic links.
bool names_path(std::string_view typed, std::string_view path);

}  // namespace warpstop::symbols
