#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace warpstop {

/// Without white space at either end.
std::string_view trim(std::string_view text);
/// Removes the first word from a text, with the white space around it, and gives it. Empty at the end.
std::string_view take_word(std::string_view& text);

/// A whole number, decimal or with `0x`. Throws an Error that names `what` if the text is anything else, or above
/// `most`.
uint64_t parse_number(std::string_view text, std::string_view what, uint64_t most = UINT32_MAX);

/// The few candidates that a misspelt word may have meant, best first.
std::vector<std::string> near_names(std::string_view word, const std::vector<std::string>& candidates);
/// ` Did you mean "a" or "b"?`, to follow a sentence; empty if there are no names.
std::string did_you_mean(const std::vector<std::string>& names);

}  // namespace warpstop
