#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/commands/output.h"
#include "runtime/preempt/verify.h"

// The messages of docs/protocol.md. Each is one line of JSON.

namespace warpstop::agent {

/// Changes only when a message loses a member or changes its meaning.
constexpr int kProtocolVersion = 1;
constexpr size_t kLongestRequest = 256 << 10;

struct Request {
  enum class Method : uint8_t { kAttach, kCommand, kComplete, kVerify };

  int64_t id = 0;
  Method method = Method::kAttach;
  std::string line;
  uint32_t least_number = 0;  ///< for a breakpoint that the line sets
  preempt::VerifyRequest verify;
};

/// Throws an Error that says what is wrong. `id` is set as soon as it is known, so that the error can carry it.
Request parse_request(std::string_view line, std::optional<int64_t>& id);

/// Bytes that are not UTF-8 become U+FFFD.
std::string to_line(const commands::Json& message);

std::string hello_message(bool stopped);
std::string result_message(int64_t id, const commands::Result& result);
std::string event_message(const commands::Event& event);
std::string completions_message(int64_t id, const std::vector<std::string>& lines);
std::string done_message(int64_t id);
std::string error_message(std::optional<int64_t> id, std::string_view error);

}  // namespace warpstop::agent
