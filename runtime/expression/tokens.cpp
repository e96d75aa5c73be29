#include "runtime/expression/tokens.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <span>

#include "runtime/expression/syntax.h"
#include "support/text.h"

namespace warpstop::expression {
namespace {

// Longest first, so that the first match is the right one.
constexpr std::string_view kPunctuation[] = {"<<=", ">>=", "->", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||", "+=",
                                             "-=",  "*=",  "/=", "%=", "&=", "|=", "^=", "::", "++", "--", "+",  "-",
                                             "*",   "/",   "%",  "&",  "|",  "^",  "~",  "!",  "<",  ">",  "=",  "?",
                                             ":",   ".",   ",",  "@",  "(",  ")",  "[",  "]",  "{",  "}"};
// Text pasted from a web page brings no-break spaces, and a file may bring a byte-order mark.
constexpr std::string_view kBlanks[] = {" ", "\t", "\r", "\n", "\xc2\xa0", "\xef\xbb\xbf"};

bool is_digit(char c) { return c >= '0' && c <= '9'; }
char lower_case(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c; }

template <typename T, typename How>
std::errc parse_whole(std::string_view digits, T& value, How how) {
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value, how);
  return end == digits.data() + digits.size() ? error : std::errc::invalid_argument;
}

/// The first type of C's list for this form of literal that holds the value.
std::string_view integer_literal_type(uint64_t value, bool decimal, bool is_unsigned, size_t longs) {
  if (longs == 0 && !is_unsigned && value <= INT32_MAX) return "int";
  if (longs == 0 && (is_unsigned || !decimal) && value <= UINT32_MAX) return "unsigned int";
  if (!is_unsigned && value <= INT64_MAX) return longs == 2 ? "long long" : "long";
  return longs == 2 ? "unsigned long long" : "unsigned long";
}

std::errc read_integer_literal(std::string_view digits, Token& token) {
  const std::string_view suffix = digits.substr(digits.find_last_not_of("ul") + 1);
  digits.remove_suffix(suffix.size());
  const size_t longs = std::ranges::count(suffix, 'l');
  if (longs > 2 || suffix.size() > longs + 1) return std::errc::invalid_argument;
  const int base = digits.starts_with("0x") ? 16 : digits.starts_with("0b") ? 2 : digits.starts_with('0') ? 8 : 10;
  const std::errc error = parse_whole(digits.substr(base == 16 || base == 2 ? 2 : 0), token.bits, base);
  token.type = integer_literal_type(token.bits, base == 10, suffix.size() > longs, longs);
  return error;
}

std::errc read_float_literal(std::string_view digits, Token& token) {
  const bool hex = digits.starts_with("0x");
  const auto format = hex ? std::chars_format::hex : std::chars_format::general;
  digits.remove_prefix(hex ? 2 : 0);
  std::errc error{};
  if (digits.ends_with('f')) {
    float value = 0;
    error = parse_whole(digits.substr(0, digits.size() - 1), value, format);
    token.bits = std::bit_cast<uint32_t>(value);
    token.type = "float";
  } else {
    double value = 0;
    error = parse_whole(digits, value, format);
    token.bits = std::bit_cast<uint64_t>(value);
    token.type = "double";
  }
  return error;
}

std::optional<uint8_t> character_value(std::string_view inside) {
  if (inside.size() == 1 && inside != "\\") return inside[0];
  if (inside.size() < 2 || inside[0] != '\\') return std::nullopt;
  constexpr std::string_view kLetters = "abfnrtv\\'\"", kMeanings = "\a\b\f\n\r\t\v\\'\"";
  if (const size_t at = kLetters.find(inside[1]); inside.size() == 2 && at != kLetters.npos) return kMeanings[at];
  const bool hex = inside[1] == 'x';
  uint8_t value = 0;
  if (parse_whole(inside.substr(hex ? 2 : 1), value, hex ? 16 : 8) != std::errc{}) return std::nullopt;
  return value;
}

class Tokenizer {
 public:
  explicit Tokenizer(std::string_view text) : text_(text) {}

  Token next() {
    while (const size_t size = match(kBlanks)) at_ += size;
    const char c = peek(0);
    if (at_ == text_.size()) return take(Token::Kind::kEnd, 0);
    if (is_digit(c) || (c == '.' && is_digit(peek(1)))) return number();
    if (c == '$') return take(Token::Kind::kDollar, name_end(peek(1) == '$' ? 2 : 1));
    if (is_name_character(c)) return take(Token::Kind::kName, name_end(1));
    if (c == '\'') return quoted();
    if (c == '"') throw error_at(text_, at_, "Strings are not supported in expressions.");
    if (const size_t size = match(kPunctuation)) return take(Token::Kind::kPunctuation, size);
    throw error_at(text_, at_, fmt::format("Invalid character '{}' in expression.", printable(text_.substr(at_, 1))));
  }

 private:
  char peek(size_t ahead) const { return at_ + ahead < text_.size() ? text_[at_ + ahead] : '\0'; }

  size_t match(std::span<const std::string_view> choices, size_t ahead = 0) const {
    for (const std::string_view choice : choices) {
      if (text_.substr(at_ + ahead).starts_with(choice)) return choice.size();
    }
    return 0;
  }

  size_t name_end(size_t size) const {
    while (is_name_character(peek(size)) && match(kBlanks, size) == 0) ++size;
    return size;
  }

  Token take(Token::Kind kind, size_t size) {
    const Token token{kind, static_cast<uint32_t>(at_), text_.substr(at_, size)};
    at_ += size;
    return token;
  }

  Token number() {
    const char exponent = lower_case(peek(1)) == 'x' ? 'p' : 'e';
    size_t size = name_end(1);
    while (peek(size) == '.' || ((peek(size) == '+' || peek(size) == '-') && lower_case(peek(size - 1)) == exponent) ||
           (peek(size) == '\'' && is_name_character(peek(size + 1)))) {
      size = name_end(size + 1);
    }
    Token token = take(Token::Kind::kNumber, size);
    std::string digits;
    for (const char c : token.text) {
      if (c != '\'') digits += lower_case(c);
    }
    const bool real = digits.find('.') != digits.npos || digits.find(exponent) != digits.npos;
    const std::errc error = real ? read_float_literal(digits, token) : read_integer_literal(digits, token);
    if (error == std::errc::result_out_of_range)
      throw error_at(text_, token.position, "Numeric constant out of range.");
    if (error != std::errc{}) throw error_at(text_, token.position, fmt::format("Invalid number \"{}\".", token.text));
    return token;
  }

  /// A character, or as in gdb a name that C could not spell: 'Pair<float>'.
  Token quoted() {
    size_t size = 1;
    while (at_ + size < text_.size() && peek(size) != '\'') size += peek(size) == '\\' ? 2 : 1;
    if (at_ + size >= text_.size()) throw error_at(text_, at_, "Unmatched single quote.");
    Token token = take(Token::Kind::kName, size + 1);
    token.text = token.text.substr(1, size - 1);
    if (const auto value = character_value(token.text))
      return {Token::Kind::kNumber, token.position, {}, *value, "char"};
    if (token.text.empty() || token.text[0] == '\\')
      throw error_at(text_, token.position, "Invalid character constant.");
    return token;
  }

  std::string_view text_;
  size_t at_ = 0;
};

}  // namespace

bool is_name_character(char c) {
  return is_digit(c) || c == '_' || (lower_case(c) >= 'a' && lower_case(c) <= 'z') || (c & 0x80) != 0;
}

std::vector<Token> tokenize(std::string_view text) {
  Tokenizer tokenizer(text);
  std::vector<Token> tokens;
  do tokens.push_back(tokenizer.next());
  while (tokens.back().kind != Token::Kind::kEnd);
  return tokens;
}

}  // namespace warpstop::expression
