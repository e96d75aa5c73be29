#include "runtime/commands/paths.h"

#include "support/error.h"
#include "support/text.h"
#include "support/words.h"

namespace warpstop::commands {

std::string take_path(std::string_view& text) {
  if (!text.starts_with('"') && !text.starts_with('\'')) return std::string(take_word(text));
  const size_t close = text.find(text[0], 1);
  if (close == text.npos) throw Error("A quotation mark is not closed: {}", printable(text));
  std::string path(text.substr(1, close - 1));
  text = trim(text.substr(close + 1));
  return path;
}

std::filesystem::path absolute_path(std::string path) {
  const char* home = std::getenv("HOME");
  if (home != nullptr && (path == "~" || path.starts_with("~/"))) path.replace(0, 1, home);
  std::error_code ignored;
  return std::filesystem::absolute(path, ignored).lexically_normal();
}

}  // namespace warpstop::commands
