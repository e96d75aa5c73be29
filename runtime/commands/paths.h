#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace warpstop::commands {

/// Removes the first path from a text: a word, or anything in quotes.
std::string take_path(std::string_view& text);
/// With `~` expanded. The debugged program may change its working directory later.
std::filesystem::path absolute_path(std::string path);

}  // namespace warpstop::commands
