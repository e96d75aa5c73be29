#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace warpstop::commands {

/// A command, and where its user wrote it.
struct ScriptLine {
  std::string text;
  std::string origin;  ///< "setup.gdb:3" or "WARPSTOP_BREAK", to put before its error; may be empty
  /// If the user gave only what follows a command or a group of them, as in WARPSTOP_CATCH: its name in full.
  std::string_view command;

  std::string shown() const { return std::string(command) + (command.empty() || text.empty() ? "" : " ") + text; }
};
using Script = std::vector<ScriptLine>;

constexpr const char* kListHasNoEnd = "A block of commands has no `end`.";

/// The commands in a text, one a line. Blank lines and `#` comments are left out, and a final `\` joins two lines.
/// With a `name`, each origin is NAME:LINE.
Script parse_script(std::string_view text, std::string_view name = {});
/// Throws an Error if the file cannot be read, is over 1 MiB or is not text.
Script read_script(const std::filesystem::path& path);

/// The trimmed parts between semicolons. One inside quotes separates nothing, and empty parts are left out.
std::vector<std::string> split_at_semicolons(std::string_view text);

}  // namespace warpstop::commands
