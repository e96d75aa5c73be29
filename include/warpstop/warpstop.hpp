// warpstop.h for C++11 and later: failures throw std::runtime_error, and results own their strings.

#pragma once

#include <memory>
#include <stdexcept>
#include <string>

#include "warpstop.h"

namespace warpstop {

struct Output {
  std::string text;
  std::string json;
};

/// Gives the breakpoint's number.
inline int set_breakpoint(const std::string& location) {
  const int number = warpstop_break(location.c_str());
  if (number < 0) throw std::runtime_error(warpstop_last_error());
  return number;
}

inline Output command(const std::string& line) {
  const std::unique_ptr<warpstop_output, void (*)(warpstop_output*)> output(warpstop_command(line.c_str()),
                                                                            warpstop_free);
  if (!output) throw std::runtime_error(warpstop_last_error());
  return {output->text, output->json};
}

/// Calls `handler(const Output&)` at each stop. It is not copied, so it must outlive every debugged launch.
template <typename Handler>
void on_stop(Handler& handler) {
  const auto call = [](const warpstop_output* stop, void* context) {
    (*static_cast<Handler*>(context))(Output{stop->text, stop->json});
  };
  if (warpstop_on_stop(call, const_cast<void*>(static_cast<const void*>(&handler))) != 0) {
    throw std::runtime_error(warpstop_last_error());
  }
}

}  // namespace warpstop
