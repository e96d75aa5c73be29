// fmt's implementation, compiled once. Its header-only mode would cost every file several seconds, and its shared
// library would put fmt's symbols into the debugged program.
#define FMT_HEADER_ONLY
#include <fmt/core.h>

namespace {

// Taking their addresses makes this file hold the functions that the others only declare.
__attribute__((used)) std::string (*const format_entry)(fmt::string_view, fmt::format_args) = fmt::vformat;
__attribute__((used)) void (*const print_entry)(fmt::string_view, fmt::format_args) = fmt::vprint;
__attribute__((used)) void (*const print_to_entry)(std::FILE*, fmt::string_view, fmt::format_args) = fmt::vprint;
__attribute__((used)) void (*const assert_entry)(const char*, int, const char*) = fmt::detail::assert_fail;

}  // namespace
