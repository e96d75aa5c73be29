#include "runtime/commands/paths.h"

#include <algorithm>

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
  const std::filesystem::path whole = std::filesystem::absolute(path, ignored);
  // After a symbolic link, `..` is the parent of where the link leads.
  if (std::ranges::count(whole, "..") == 0) return whole.lexically_normal();
  const std::filesystem::path resolved = weakly_canonical(whole, ignored);
  return resolved.empty() ? whole : resolved;
}

}  // namespace warpstop::commands
