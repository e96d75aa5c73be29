#pragma once

// The brackets in a C++ name, as a user or the demangler writes it.

#include <string>
#include <string_view>
#include <vector>

namespace warpstop {

bool is_word_letter(char letter);

/// The length of an `operator<<` or `operator()` that starts at a position, whose brackets are none; else 0.
size_t operator_length(std::string_view text, size_t at);
/// Where a separator occurs outside all brackets.
std::vector<size_t> find_outside_brackets(std::string_view text, std::string_view separator);
/// The positions of the outermost angle brackets, parentheses and braces, in pairs.
std::vector<std::pair<size_t, size_t>> bracket_pairs(std::string_view text);

/// A function's name for a line of text. In one of more than 100 characters, `...` takes the place of what is deepest
/// in its brackets.
std::string shortened(std::string_view name);
/// The same for a name that may end in `+0x` and an offset, which does not count toward its length.
std::string shortened_before_offset(std::string_view name);
/// Whether a text is the same as one in which `...` stands for any part.
bool fits_elided(std::string_view elided, std::string_view text);

}  // namespace warpstop
