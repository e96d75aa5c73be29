#include "support/words.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <numeric>
#include <set>

#include "support/error.h"
#include "support/text.h"

namespace warpstop {
namespace {

constexpr std::string_view kWhiteSpace = " \t\r\n\v\f";

bool same_letter(char a, char b) {
  return std::tolower(static_cast<unsigned char>(a)) == std::tolower(static_cast<unsigned char>(b));
}

/// Insertions, deletions, changes and swaps of neighbours, with case ignored.
size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> before(b.size() + 1), last(b.size() + 1), row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (size_t i = 1; i <= a.size(); ++i) {
    before.swap(last);
    last.swap(row);
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({last[j] + 1, row[j - 1] + 1, last[j - 1] + (same_letter(a[i - 1], b[j - 1]) ? 0 : 1)});
      if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) && same_letter(a[i - 2], b[j - 1])) {
        row[j] = std::min(row[j], before[j - 2] + 1);
      }
    }
  }
  return row.back();
}

}  // namespace

std::string_view trim(std::string_view text) {
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(kWhiteSpace)));
  return text.substr(0, text.find_last_not_of(kWhiteSpace) + 1);
}

std::string_view take_word(std::string_view& text) {
  text = trim(text);
  const std::string_view word = text.substr(0, text.find_first_of(kWhiteSpace));
  text = trim(text.substr(word.size()));
  return word;
}

uint64_t parse_number(std::string_view text, std::string_view what, uint64_t most) {
  const bool hex = text.starts_with("0x") || text.starts_with("0X");
  const std::string_view digits = text.substr(hex ? 2 : 0);
  uint64_t value = 0;
  const auto [end, failure] = std::from_chars(digits.begin(), digits.end(), value, hex ? 16 : 10);
  if (failure == std::errc::invalid_argument || end != digits.end()) {
    throw Error("{} must be a whole number, not \"{}\".", what, printable(text));
  }
  if (failure != std::errc() || value > most) throw Error("{} must be at most {}, not {}.", what, most, text);
  return value;
}

std::vector<std::string> near_names(std::string_view word, const std::vector<std::string>& candidates) {
  constexpr size_t kMostNames = 3, kLongestWord = 200;
  if (word.size() > kLongestWord) return {};
  const size_t allowed = (word.size() + 1) / 3;
  std::set<std::pair<size_t, std::string_view>> ranked;
  for (const std::string& name : candidates) {
    const bool similar_length = name.size() <= word.size() + allowed && word.size() <= name.size() + allowed;
    if (const size_t distance = similar_length ? edit_distance(word, name) : SIZE_MAX; distance <= allowed) {
      ranked.emplace(distance, name);
    } else if (word.size() >= 4 && name.find(word) != std::string::npos) {
      ranked.emplace(allowed + name.size(), name);
    }
  }
  std::vector<std::string> names;
  for (const auto& [distance, name] : ranked) {
    if (names.size() < kMostNames) names.emplace_back(name);
  }
  return names;
}

std::string did_you_mean(const std::vector<std::string>& names) {
  std::string text;
  for (size_t i = 0; i < names.size(); ++i) {
    text += fmt::format("{}\"{}\"",
                        i == 0                  ? " Did you mean "
                        : i + 1 == names.size() ? " or "
                                                : ", ",
                        printable(names[i]));
  }
  return text.empty() ? text : text + "?";
}

std::string comma_list(const std::vector<std::string>& words) {
  std::string text;
  for (const std::string& word : words) text += (text.empty() ? "" : ", ") + word;
  return text;
}

std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(line.size() + 1, text.size()));
  return line.substr(0, line.size() - (line.ends_with('\r') ? 1 : 0));
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (size_t at = 0; at <= text.size(); at += parts.back().size() + 1) {
    parts.push_back(text.substr(at, text.find(separator, at) - at));
  }
  return parts;
}

std::string prefixed_lines(std::string_view prefix, std::string_view text) {
  std::string lines;
  while (!text.empty()) lines.append(prefix).append(take_line(text)).push_back('\n');
  return lines;
}

std::string_view without_byte_order_mark(std::string_view text) {
  return text.substr(text.starts_with("\xef\xbb\xbf") ? 3 : 0);
}

std::string coordinates_text(Dim3 at) { return fmt::format("({},{},{})", at.x, at.y, at.z); }

std::string counted(uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : noun.ends_with("ch") ? "es" : "s");
}

std::string_view last_word(std::string_view text) {
  const auto in_word = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == '$' || c == ':'; };
  size_t start = text.size();
  while (start > 0 && in_word(text[start - 1])) --start;
  return text.substr(start);
}

}  // namespace warpstop
