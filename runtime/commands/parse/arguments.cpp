#include "runtime/commands/parse/arguments.h"

#include <cctype>

#include "support/text.h"
#include "support/words.h"

namespace warpstop::commands {
namespace {

using api::LocationKind;

bool starts_with_digit(std::string_view text) {
  return !text.empty() && std::isdigit(static_cast<unsigned char>(text[0])) != 0;
}

std::string_view unquoted(std::string_view text) {
  text = trim(text);
  const bool quoted =
      text.size() >= 2 && (text[0] == '"' || text[0] == '\'') && text.find(text[0], 1) + 1 == text.size();
  return quoted ? text.substr(1, text.size() - 2) : text;
}

api::Location line_location(std::string_view file, std::string_view line) {
  return {LocationKind::kLine, std::string(unquoted(file)),
          static_cast<int64_t>(parse_number(trim(line), "A line number"))};
}

api::Location offset_location(std::string_view function, std::string_view offset) {
  const auto bytes = static_cast<int64_t>(parse_number(trim(offset), "An offset"));
  if (trim(function).empty() || starts_with_digit(function)) throw Error("An offset needs a function: NAME+0xOFFSET.");
  return {LocationKind::kOffset, std::string(unquoted(function)), bytes};
}

/// The position of the colon in `file:line`; not of one in `::`.
size_t lone_colon(std::string_view text) {
  const size_t colon = text.rfind(':');
  return colon != text.npos && colon > 0 && text[colon - 1] == ':' ? text.npos : colon;
}

/// Of what follows a file's name and its colon. A path may hold more colons, and then ends in a line's number.
bool is_function_name(std::string_view text) {
  const bool has_letter =
      !text.empty() && (std::isalpha(static_cast<unsigned char>(text[0])) != 0 || text[0] == '_' || text[0] == '\'');
  return has_letter && lone_colon(text) == text.npos;
}

bool take_sign(std::string_view& text, char sign) {
  if (!text.starts_with(sign)) return false;
  text = trim(text.substr(1));
  return true;
}

/// `(f+96)` as `f+96`, but not `(anonymous namespace)::f(int)`.
std::string_view without_outer_brackets(std::string_view text) {
  for (size_t at = 0, depth = 0; text.starts_with('(') && at < text.size(); ++at) {
    if (text[at] == '(') ++depth;
    if (text[at] == ')' && --depth == 0) return at + 1 == text.size() ? trim(text.substr(1, at - 1)) : text;
  }
  return text;
}

std::string_view take_token(std::string_view& text) {
  const std::string_view token = text.substr(0, text.find_first_of(" \t,()"));
  text = trim(text.substr(token.size()));
  return token;
}

std::string full_focus_name(std::string_view word, const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    if (!word.empty() && name.starts_with(word)) return name;
  }
  throw Error("\"{}\" is not one of: {}.{}", printable(word), comma_list(names), did_you_mean(near_names(word, names)));
}

}  // namespace

api::Location parse_location(std::string_view text) {
  if (text.empty()) return {LocationKind::kHere};
  if (text.starts_with('+') || text.starts_with('-')) {
    const auto lines = static_cast<int64_t>(parse_number(trim(text.substr(1)), "A number of lines", INT32_MAX));
    return {LocationKind::kRelative, "", text[0] == '-' ? -lines : lines};
  }
  text = unquoted(text);
  if (api::is_kernel_pattern(text) && lone_colon(text) == text.npos) return {.name = std::string(text)};
  const bool starred = take_sign(text, '*');
  if (starred) take_sign(text = without_outer_brackets(text), '&');
  if (starred && text == "$pc") return {LocationKind::kHere};
  if (text.empty()) throw Error("A location is needed: FILE:LINE, FUNCTION or FUNCTION+0xOFFSET.");
  if (const auto [file, name] = api::split_file(text); !starred && !file.empty() && is_function_name(name)) {
    return {.name = fmt::format("{}:{}", unquoted(file), unquoted(name))};
  }
  if (const size_t colon = lone_colon(text); colon != text.npos && !starred) {
    return line_location(text.substr(0, colon), text.substr(colon + 1));
  }
  if (const size_t plus = text.rfind('+'); plus != text.npos && starts_with_digit(trim(text.substr(plus + 1)))) {
    return offset_location(text.substr(0, plus), text.substr(plus + 1));
  }
  if (starred) return offset_location(text, "0");
  return starts_with_digit(text) ? line_location("", text) : api::Location{.name = std::string(trim(text))};
}

std::pair<std::string_view, api::Text> split_condition(std::string_view text) {
  const size_t quote = text.starts_with('"') || text.starts_with('\'') ? text.find(text[0], 1) : 0;
  for (size_t at = text.find("if", quote); at != text.npos; at = text.find("if", at + 1)) {
    const std::string_view after = text.substr(at + 2);
    const bool starts_word = at == 0 || std::string_view(" \t)]").find(text[at - 1]) != text.npos;
    if (starts_word && (after.empty() || std::string_view(" \t(!").find(after[0]) != text.npos)) {
      return {trim(text.substr(0, at)), std::string(trim(after))};
    }
  }
  return {text, std::nullopt};
}

std::vector<std::string> parse_kernel_patterns(std::string_view text) {
  std::vector<std::string> patterns(1);
  int depth = 0;
  for (const char letter : text) {
    depth += letter == '<' || letter == '(' ? 1 : letter == '>' || letter == ')' ? -1 : 0;
    if (depth <= 0 && std::string_view(" \t,;").find(letter) != text.npos) {
      patterns.emplace_back();
    } else {
      patterns.back() += letter;
    }
  }
  std::erase(patterns, "");
  return patterns;
}

std::vector<uint32_t> take_coordinates(std::string_view& text) {
  std::vector<uint32_t> numbers;
  if (text.empty() || std::isalpha(static_cast<unsigned char>(text[0])) != 0) return numbers;
  const bool in_brackets = take_sign(text, '(');
  do {
    if (numbers.size() == 3) throw Error("There are at most three coordinates.");
    numbers.push_back(static_cast<uint32_t>(parse_number(take_token(text), "A coordinate")));
  } while (take_sign(text, ','));
  if (in_brackets && !take_sign(text, ')')) throw Error("A \")\" is missing after the coordinates.");
  return numbers;
}

std::vector<std::pair<std::string, std::vector<uint32_t>>> parse_focus(std::string_view text,
                                                                       const std::vector<std::string>& names) {
  std::vector<std::pair<std::string, std::vector<uint32_t>>> parts;
  for (text = trim(text); !text.empty();) {
    const std::string_view word = take_token(text);
    const std::string name = full_focus_name(word.empty() ? text : word, names);
    parts.emplace_back(name, take_coordinates(text));
    take_sign(text, ',');  // as in the debugger's own "block (1,0,0), thread (5,0,0)"
  }
  return parts;
}

bool parse_switch(std::string_view text) {
  if (text.empty() || text == "on" || text == "1" || text == "yes" || text == "enable") return true;
  if (text == "off" || text == "0" || text == "no" || text == "disable") return false;
  throw Error("The value must be on or off, not \"{}\".", printable(text));
}

api::Format take_format(std::string_view& arguments) {
  const std::string_view letters = arguments.starts_with('/') ? take_word(arguments).substr(1) : "";
  if (letters.size() > 1) throw api::bad_format(letters);
  return letters.empty() ? api::Format() : letters[0];
}

}  // namespace warpstop::commands
