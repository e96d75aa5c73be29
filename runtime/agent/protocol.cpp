#include "runtime/agent/protocol.h"

#include <unistd.h>

#include <cerrno>
#include <nlohmann/json.hpp>

#include "support/error.h"
#include "support/process.h"

namespace warpstop::agent {

using commands::Json;

namespace {

const Json& request_member(const Json& request, const char* name, bool (Json::*is_right)() const noexcept,
                           const char* type) {
  const auto found = request.find(name);
  if (found == request.end() || !((*found).*is_right)()) throw Error("the request needs \"{}\": {}", name, type);
  return *found;
}

uint64_t count_member(const Json& request, const char* name) {
  return request_member(request, name, &Json::is_number_unsigned, "a whole number").get<uint64_t>();
}

Json with_output(Json message, const commands::Output& output) {
  message["data"] = output.data ? *output.data : Json::object();
  message["text"] = output.text;
  if (!output.coloured.empty() && output.coloured != output.text) message["coloured"] = output.coloured;
  return message;
}

}  // namespace

Request parse_request(std::string_view line, std::optional<int64_t>& id) {
  const Json message = Json::parse(line, nullptr, /*allow_exceptions=*/false);
  if (!message.is_object()) throw Error("a request is one JSON object on one line");
  id = request_member(message, "id", &Json::is_number_integer, "an integer").get<int64_t>();
  if (message.contains("protocol") && count_member(message, "protocol") != kProtocolVersion) {
    throw Error("this library speaks protocol {}, not {}", kProtocolVersion, count_member(message, "protocol"));
  }

  Request request{.id = *id};
  const std::string method = request_member(message, "method", &Json::is_string, "a string");
  if (method == "command" || method == "complete") {
    request.method = method == "command" ? Request::Method::kCommand : Request::Method::kComplete;
    request.line = request_member(message, "line", &Json::is_string, "a string");
    if (message.contains("least_number")) {
      request.least_number = std::min<uint64_t>(count_member(message, "least_number"), INT32_MAX);
    }
  } else if (method == "verify") {
    request.method = Request::Method::kVerify;
    if (message.contains("seed")) request.verify.seed = count_member(message, "seed");
    if (message.contains("sample")) {
      request.verify.sample = std::min<uint64_t>(count_member(message, "sample"), UINT32_MAX);
    }
    if (message.contains("launches")) {
      request.verify.launches = std::clamp<uint64_t>(count_member(message, "launches"), 1, UINT32_MAX);
    }
    for (const Json& pattern : message.value("skip", Json::array())) {
      if (!pattern.is_string()) throw Error("\"skip\" must be a list of strings");
      request.verify.skipped.push_back(pattern);
    }
  } else if (method != "attach") {
    throw Error("unknown method \"{:.40}\"; there are attach, command, complete and verify", method);
  }
  return request;
}

std::string to_line(const Json& message) { return message.dump(-1, ' ', false, Json::error_handler_t::replace); }

std::string hello_message(bool stopped) {
  Json message{{"type", "hello"}, {"protocol", kProtocolVersion},       {"version", WARPSTOP_VERSION},
               {"pid", getpid()}, {"program", program_invocation_name}, {"stopped", stopped}};
  if (const auto rank = process_rank()) message["rank"] = *rank;
  return to_line(message);
}

std::string result_message(int64_t id, const commands::Result& result) {
  Json message{{"type", "result"}, {"id", id}, {"command", result.command}, {"ok", result.ok()}};
  if (!result.ok()) message["error"] = result.error;
  if (result.more) message["more"] = true;
  return to_line(with_output(std::move(message), result));
}

std::string event_message(const commands::Event& event) {
  return to_line(with_output({{"type", "event"}, {"event", event.kind}}, event));
}

std::string completions_message(int64_t id, const std::vector<std::string>& lines) {
  return to_line({{"type", "completions"}, {"id", id}, {"lines", lines}});
}

std::string done_message(int64_t id) { return to_line({{"type", "done"}, {"id", id}}); }

std::string error_message(std::optional<int64_t> id, std::string_view error) {
  Json message{{"type", "error"}, {"error", error}};
  if (id) message["id"] = *id;
  return to_line(message);
}

}  // namespace warpstop::agent
