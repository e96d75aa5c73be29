#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "support/grid.h"

namespace warpstop {

/// Without white space at either end.
std::string_view trim(std::string_view text);
/// Removes the first word from a text, with the white space around it, and gives it. Empty at the end.
std::string_view take_word(std::string_view& text);
/// Removes the first line from a text, and gives it without its LF or CRLF.
std::string_view take_line(std::string_view& text);
/// The parts of a text between its separators, empty ones too. There is always at least one.
std::vector<std::string_view> split(std::string_view text, char separator);
/// Each line of a text after a prefix, and with its LF.
std::string prefixed_lines(std::string_view prefix, std::string_view text);
std::string_view without_byte_order_mark(std::string_view text);

/// A whole number, decimal or with `0x`. Throws an Error that names `what` if the text is anything else, or above
/// `most`.
uint64_t parse_number(std::string_view text, std::string_view what, uint64_t most = UINT32_MAX);

/// The few candidates that a misspelt word may have meant, best first.
std::vector<std::string> near_names(std::string_view word, const std::vector<std::string>& candidates);
/// ` Did you mean "a" or "b"?`, to follow a sentence; empty if there are no names.
std::string did_you_mean(const std::vector<std::string>& names);

/// "a, b, c".
std::string comma_list(const std::vector<std::string>& words);
/// "(1,0,0)".
std::string coordinates_text(Dim3 at);
/// "1 thread", "2 threads".
std::string counted(uint64_t count, std::string_view noun);

/// The letters, digits and `_$:` at the end of a text: what completion replaces.
std::string_view last_word(std::string_view text);

}  // namespace warpstop
