#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "support/bytes.h"

namespace warpstop {

/// Both throw an Error that names the file and the system's reason.
Bytes read_file(const std::filesystem::path& path, uint64_t size_limit = uint64_t{4} << 30);
void write_file(const std::filesystem::path& path, ByteView data);

/// Removes the first path from a text: a word, or anything in quotes.
std::string take_path(std::string_view& text);
/// With `~` expanded. The debugged program may change its working directory later.
std::filesystem::path absolute_path(std::string path);

}  // namespace warpstop
