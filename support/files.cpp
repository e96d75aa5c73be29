#include "support/files.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <fstream>

#include "support/error.h"
#include "support/text.h"
#include "support/words.h"

namespace warpstop {

Bytes read_file(const std::filesystem::path& path, uint64_t size_limit) {
  std::ifstream file(path, std::ios::binary);
  Bytes data;
  std::array<char, 16384> chunk{};
  while (file.read(chunk.data(), chunk.size()) || file.gcount() > 0) {
    append(data, std::as_bytes(std::span(chunk.data(), file.gcount())));
    if (data.size() > size_limit) throw Error("{} is larger than the limit of {} bytes", path.string(), size_limit);
  }
  if (!file.eof()) throw Error("cannot read {}: {}", path.string(), std::strerror(errno));
  return data;
}

void write_file(const std::filesystem::path& path, ByteView data) {
  std::ofstream file(path, std::ios::binary);
  file.write(reinterpret_cast<const char*>(data.data()), static_cast<std::streamsize>(data.size()));
  file.close();
  if (!file) throw Error("cannot write {}: {}", path.string(), std::strerror(errno));
}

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

}  // namespace warpstop
