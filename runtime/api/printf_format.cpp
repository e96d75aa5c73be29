#include "runtime/api/printf_format.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <clocale>
#include <cmath>
#include <cstdio>

#include "support/error.h"
#include "support/text.h"
#include "support/words.h"

namespace warpstop::api {
namespace {

constexpr size_t kAbsent = std::string_view::npos;
constexpr size_t kMostOtherCharacters = 320;  // the digits of the largest double, a sign and a point
constexpr uint32_t kUsualPrecision = 6, kMostQuickPrecision = 32;

/// Removes the leading characters of a text that are among `letters`, and gives them.
std::string_view take_run_of(std::string_view& text, std::string_view letters) {
  const std::string_view run = text.substr(0, text.find_first_not_of(letters));
  text.remove_prefix(run.size());
  return run;
}

/// The position of the quote that closes the one at `open`.
size_t closing_quote(std::string_view text, size_t open) {
  for (size_t at = open + 1; at < text.size(); at += text[at] == '\\' ? 2 : 1) {
    if (text[at] == text[open]) return at;
  }
  return kAbsent;
}

/// The position of the `>` that closes the `<` at `open`, if those hold template arguments and are no comparisons.
size_t closing_angle(std::string_view text, size_t open) {
  constexpr size_t kLongestArguments = 1024;
  const bool of_cast = trim(text.substr(0, open)).ends_with("_cast");
  for (size_t at = open, depth = 0; at < std::min(text.size(), open + kLongestArguments); ++at) {
    if (text[at] == '<') ++depth;
    if (text[at] == '>' && --depth == 0) return of_cast || text.substr(at + 1).starts_with("::") ? at : kAbsent;
  }
  return kAbsent;
}

/// Removes what follows a backslash, and gives the character that it stands for.
char take_escape(std::string_view& text) {
  constexpr std::string_view kLetters = "abefnrtv", kMeanings = "\a\b\x1b\f\n\r\t\v";
  const bool hex = text[0] == 'x';
  const std::string_view digits = hex ? text.substr(1, 2) : text.substr(0, 3);
  unsigned code = 0;
  if (const auto read = std::from_chars(digits.begin(), digits.end(), code, hex ? 16 : 8); read.ec == std::errc()) {
    text.remove_prefix(static_cast<size_t>(read.ptr - text.data()));
    return static_cast<char>(code);
  }
  const char letter = text[0];
  text.remove_prefix(1);
  return kLetters.find(letter) == kAbsent ? letter : kMeanings[kLetters.find(letter)];
}

uint32_t take_field_size(std::string_view& text, std::string_view what) {
  if (text.starts_with('*')) throw Error("`*' not supported for precision or width in printf");
  const std::string_view digits = take_run_of(text, "0123456789");
  return digits.empty() ? 0 : static_cast<uint32_t>(parse_number(digits, what, PrintfConversion::kMostWidth));
}

/// Removes what follows a `%`.
PrintfConversion take_conversion(std::string_view& text) {
  PrintfConversion conversion;
  conversion.flags = take_run_of(text, "-+ #0");
  conversion.width = take_field_size(text, "A width");
  if (text.starts_with('.')) {
    text.remove_prefix(1);
    conversion.precision = take_field_size(text, "A precision");
  }
  const std::string_view length = take_run_of(text, "hlzjtL");
  if (text.empty()) throw Error("Incomplete format specifier at end of format string");
  conversion.letter = text[0];
  text.remove_prefix(1);
  const bool is_integer = std::string_view("diouxX").find(conversion.letter) != kAbsent;
  if (!is_integer && !conversion.takes_float() && std::string_view("csp").find(conversion.letter) == kAbsent) {
    throw Error("Unrecognized format specifier '{}' in printf", printable({&conversion.letter, 1}));
  }
  const bool fits = is_integer ? length == "hh" || length == "ll" || (length.size() == 1 && length != "L")
                               : conversion.takes_float() && (length == "l" || length == "L");
  if (!length.empty() && !fits) {
    throw Error("Inappropriate modifiers to format specifier '{}' in printf", conversion.letter);
  }
  if (length.starts_with('h')) {
    conversion.bytes = length == "h" ? 2 : 1;
  } else if (!length.empty() || conversion.letter == 'p') {
    conversion.bytes = 8;
  }
  return conversion;
}

/// Has the C library write a number. `type` is the end of the conversion, which must fit T.
template <typename T>
std::string written_by_libc(const PrintfConversion& conversion, std::string_view type, T value) {
  const std::string format =
      fmt::format("%{}{}{}{}", conversion.flags, conversion.width != 0 ? std::to_string(conversion.width) : "",
                  conversion.precision ? fmt::format(".{}", *conversion.precision) : "", type);
  std::string text(conversion.width + conversion.precision.value_or(0) + kMostOtherCharacters, 0);
  // The debugged program may have chosen a locale with a decimal comma.
  static const locale_t plain = newlocale(LC_ALL_MASK, "C", nullptr);
  const locale_t before = uselocale(plain);
  const int size = std::snprintf(text.data(), text.size(), format.c_str(), value);
  uselocale(before);
  text.resize(std::min(static_cast<size_t>(std::max(size, 0)), text.size() - 1));
  return text;
}

/// The usual conversions bypass the C library's slower snprintf, since `dprintf` writes millions of them.
bool is_unadorned(const PrintfConversion& conversion) { return conversion.flags.empty() && conversion.width == 0; }

std::string fixed_point(double value, uint32_t precision) {
  std::array<char, kMostOtherCharacters + kMostQuickPrecision> text;  // NOLINT(*-member-init)
  return {text.data(),
          std::to_chars(text.begin(), text.end(), value, std::chars_format::fixed, static_cast<int>(precision)).ptr};
}

std::string padded_to_width(const PrintfConversion& conversion, std::string text) {
  const size_t missing = conversion.width - std::min<size_t>(conversion.width, text.size());
  return text.insert(conversion.flags.find('-') != kAbsent ? text.size() : 0, missing, ' ');
}

}  // namespace

std::vector<std::string> split_at_commas(std::string_view text) {
  std::vector<std::string> parts;
  size_t start = 0, depth = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (letter == '"' || letter == '\'') {
      at = std::min(closing_quote(text, at), text.size());
    } else if (letter == '<') {
      if (const size_t close = closing_angle(text, at); close != kAbsent) at = close;
    } else if (letter == '(' || letter == '[' || letter == '{') {
      ++depth;
    } else if ((letter == ')' || letter == ']' || letter == '}') && depth > 0) {
      --depth;
    } else if (letter == ',' && depth == 0) {
      parts.emplace_back(trim(text.substr(start, at - start)));
      start = at + 1;
    }
  }
  parts.emplace_back(trim(text.substr(start)));
  return parts;
}

std::string without_escapes(std::string_view text) {
  std::string plain;
  while (!text.empty()) {
    const char letter = text[0];
    text.remove_prefix(1);
    if (letter != '\\') {
      plain += letter;
    } else if (!text.empty()) {
      plain += take_escape(text);
    }
  }
  return plain;
}

PrintfFormat parse_printf(std::string_view text) {
  text = trim(text);
  if (!text.starts_with('"')) throw Error("Bad format string: it must be in double quotes.");
  const size_t close = closing_quote(text, 0);
  if (close == kAbsent) throw Error("Bad format string, non-terminated '\"'.");

  PrintfFormat format{.literals = {""}};
  const std::string unescaped = without_escapes(text.substr(1, close - 1));
  for (std::string_view rest = unescaped; !rest.empty();) {
    const bool is_percent_sign = rest.starts_with("%%");
    const char letter = rest[0];
    rest.remove_prefix(is_percent_sign ? 2 : 1);
    if (letter != '%' || is_percent_sign) {
      format.literals.back() += letter;
    } else {
      format.conversions.push_back(take_conversion(rest));
      format.literals.emplace_back();
    }
  }

  const std::string_view arguments = trim(text.substr(close + 1));
  if (!arguments.empty() && arguments[0] != ',')
    throw Error("Invalid argument syntax: a comma must follow the format.");
  if (arguments.size() > 1) format.expressions = split_at_commas(arguments.substr(1));
  if (std::ranges::count(format.expressions, "") != 0) throw Error("An expression is missing next to a comma.");
  if (format.expressions.size() != format.conversions.size()) {
    throw Error("Wrong number of arguments for specified format-string: it takes {}, not {}.",
                format.conversions.size(), format.expressions.size());
  }
  return format;
}

std::string format_unsigned(const PrintfConversion& conversion, uint64_t value) {
  const char letter = conversion.letter;
  if (conversion.takes_string()) throw Error("%s needs a string, not a number.");
  if (conversion.takes_float()) return written_by_libc(conversion, {&letter, 1}, static_cast<double>(value));
  if (letter == 'c') return padded_to_width(conversion, std::string(1, static_cast<char>(value)));
  if (letter == 'p') return padded_to_width(conversion, value == 0 ? "(nil)" : fmt::format("{:#x}", value));
  const uint32_t unused = 64 - 8 * conversion.bytes;
  const std::string type = std::string("ll") + letter;
  if (letter == 'd' || letter == 'i') {
    const long long number = static_cast<long long>(value << unused) >> unused;
    return is_unadorned(conversion) && !conversion.precision ? std::to_string(number)
                                                             : written_by_libc(conversion, type, number);
  }
  return written_by_libc(conversion, type, static_cast<unsigned long long>(value << unused) >> unused);
}

std::string format_signed(const PrintfConversion& conversion, int64_t value) {
  return conversion.takes_float() ? format_double(conversion, static_cast<double>(value))
                                  : format_unsigned(conversion, static_cast<uint64_t>(value));
}

std::string format_double(const PrintfConversion& conversion, double value) {
  const uint32_t precision = conversion.precision.value_or(kUsualPrecision);
  if (conversion.letter == 'f' && is_unadorned(conversion) && precision <= kMostQuickPrecision)
    return fixed_point(value, precision);
  if (conversion.takes_float()) return written_by_libc(conversion, {&conversion.letter, 1}, value);
  if (std::isnan(value) || value < -0x1p63 || value >= 0x1p64) {
    throw Error("%{} cannot show {}, which no integer holds.", conversion.letter, value);
  }
  return format_unsigned(conversion,
                         value < 0 ? static_cast<uint64_t>(static_cast<int64_t>(value)) : static_cast<uint64_t>(value));
}

std::string format_string(const PrintfConversion& conversion, std::string_view value) {
  if (!conversion.takes_string()) throw Error("%{} needs a number, not a string.", conversion.letter);
  return padded_to_width(conversion, std::string(value.substr(0, conversion.precision.value_or(value.size()))));
}

}  // namespace warpstop::api
