#include "runtime/symbols/paths.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <optional>

namespace warpstop::symbols {
namespace {

/// The byte that three octal digits at the start of a text stand for.
std::optional<char> octal_byte(std::string_view text) {
  uint8_t byte = 0;
  if (text.size() < 3) return std::nullopt;
  const auto [end, error] = std::from_chars(text.data(), text.data() + 3, byte, 8);
  return error == std::errc() && end == text.data() + 3 ? std::optional(static_cast<char>(byte)) : std::nullopt;
}

std::string without_escapes(std::string_view text) {
  std::string plain;
  for (size_t at = 0; at < text.size(); ++at) {
    const std::string_view escape = text[at] == '\\' ? text.substr(at + 1) : "";
    if (const std::optional<char> byte = octal_byte(escape)) {
      plain += *byte;
      at += 3;
    } else {
      plain += escape.starts_with('\\') || escape.starts_with('"') ? text[++at] : text[at];
    }
  }
  return plain;
}

bool ends_inside_character(std::string_view text) {
  const auto ones = [](char byte) { return std::countl_one(static_cast<uint8_t>(byte)); };
  const auto lead = std::find_if(text.rbegin(), text.rend(), [&](char byte) { return ones(byte) != 1; });
  return lead != text.rend() && ones(*lead) == lead - text.rbegin() + 2;
}

bool ends_with_components(const std::string& whole, const std::string& tail) {
  return !tail.empty() && (whole == tail || whole.ends_with("/" + tail));
}

}  // namespace

std::filesystem::path tidy_path(const std::filesystem::path& path) {
  std::filesystem::path normal = path.lexically_normal();
  std::error_code error;
  if (std::find(path.begin(), path.end(), "..") == path.end() || equivalent(path, normal, error)) return normal;
  std::filesystem::path real = canonical(path, error);
  return error ? normal : real;
}

std::string recorded_path(std::string_view directory, std::string_view name) {
  // ptxas takes a backslash for a separator too, so it may have cut the path in the last character of the file's name.
  if (octal_byte(name) && ends_inside_character(without_escapes(directory)))
    return tidy_path(without_escapes(std::string(directory).append("\\").append(name)));
  return tidy_path(std::filesystem::path(without_escapes(directory)) / without_escapes(name));
}

bool names_path(std::string_view typed, std::string_view path) {
  std::string tail = std::filesystem::path(typed).lexically_normal();
  while (tail.starts_with("../")) tail.erase(0, 3);
  if (ends_with_components(std::filesystem::path(path).lexically_normal(), tail)) return true;
  // A bare name is the common case, and a program has thousands of files: it is not worth asking the disk about each.
  if (typed.find('/') == std::string_view::npos) return false;
  std::error_code error;
  if (std::filesystem::equivalent(typed, path, error)) return true;
  return std::filesystem::path(tail).filename() == std::filesystem::path(path).filename() &&
         ends_with_components(std::filesystem::canonical(path, error), tail);
}

}  // namespace warpstop::symbols
