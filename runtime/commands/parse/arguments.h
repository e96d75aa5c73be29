// The kinds of argument that several commands take. Each function throws an Error that says what is wrong.
#pragma once

#include "runtime/api/api.h"

namespace warpstop::commands {

/// `function`, `function+0xOFFSET` (also as gdb's `*f+16` or `*(f+16)`), `file:function`, `file:line`, `line`, `+2`, or
/// nothing for where the selected frame is. Names may be in quotes.
api::Location parse_location(std::string_view text);

/// Parts `TEXT if EXPR`. A path in quotes may hold the word.
std::pair<std::string_view, api::Text> split_condition(std::string_view text);

/// `block (1,0,0) thread 5` or just `kernel`, as in cuda-gdb's focus commands: names in full, each with its numbers.
std::vector<std::pair<std::string, std::vector<uint32_t>>> parse_focus(std::string_view text,
                                                                       const std::vector<std::string>& names);

/// `1,0,0` or `(1,0,0)`, with up to three numbers.
std::vector<uint32_t> take_coordinates(std::string_view& text);

/// `on`, `off` or gdb's other words for them. Nothing means `on`.
bool parse_switch(std::string_view text);

/// Removes a leading `/x`, and gives its letter.
api::Format take_format(std::string_view& arguments);

/// Spaces, commas and semicolons part patterns, except in brackets: `reduce<float, 4>` is one.
std::vector<std::string> parse_kernel_patterns(std::string_view text);

}  // namespace warpstop::commands
