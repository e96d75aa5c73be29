#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string>
#include <utility>

namespace warpstop {

/// A failure whose message is meant for the user, and names the cause.
class Error : public std::runtime_error {
 public:
  template <typename... Args>
  explicit Error(fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)) {}
};

/// A kernel cannot be preempted safely. The message is the reason, worded to follow "KERNEL runs untouched: ".
class Refusal : public Error {
 public:
  using Error::Error;
};

/// An assertion that stays on in release builds. It throws, because the library must not abort its host program.
inline void ensure(bool holds, const char* what) {
  if (!holds) throw Error("internal error: {}", what);
}

}  // namespace warpstop
