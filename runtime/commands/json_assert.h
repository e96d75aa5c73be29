#pragma once

// The build puts this before every file that may use the JSON library. Its assertions, such as that a const object has
// the member that is asked for, would otherwise abort the user's program.

#include <stdexcept>
#include <string>

namespace warpstop::commands {

[[noreturn]] inline void fail_json_assertion(const char* condition) {
  throw std::logic_error(std::string("internal error: JSON data lacks a member, or is misused: ") + condition);
}

}  // namespace warpstop::commands

#define JSON_ASSERT(condition) \
  (static_cast<bool>(condition) ? void() : ::warpstop::commands::fail_json_assertion(#condition))
