#include "tools/cli/printer.h"

#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstring>
#include <nlohmann/json.hpp>

#include "runtime/agent/protocol.h"
#include "support/sizes.h"

namespace warpstop::cli {

using commands::Json;

namespace {

int first_output_error = 0;

bool terminal_takes_colour() {
  const char* no_colour = std::getenv("NO_COLOR");
  const char* terminal = std::getenv("TERM");
  return isatty(STDOUT_FILENO) != 0 && (no_colour == nullptr || *no_colour == 0) && terminal != nullptr &&
         std::string_view(terminal) != "dumb";
}

std::string json_line(Json message, const commands::Output& output) {
  message["data"] = output.data ? *output.data : Json::object();
  message["text"] = output.text;
  return agent::to_line(message) + "\n";
}

}  // namespace

Printer::Printer(bool json) : json_(json), colour_(terminal_takes_colour()) {}

void Printer::result(std::string_view line, std::string_view origin, const commands::Result& result) const {
  if (json_) {
    Json message{{"type", "result"}, {"line", line}, {"command", result.command}, {"ok", result.ok()}};
    if (!result.ok()) message["error"] = result.error;
    if (!result.more) write(stdout, json_line(std::move(message), result));
    return;
  }
  write(stdout, colour_ ? result.coloured : result.text);
  if (result.ok()) return;
  // An error that points at a place in the command must keep its columns.
  const char* separator = origin.empty() ? "" : result.error.find('\n') == std::string::npos ? ": " : ":\n";
  write(stderr, fmt::format("{}{}{}\n", origin, separator, result.error));
}

void Printer::event(const commands::Event& event) const {
  if (divert) return divert(event);
  if (shows_event && !shows_event(event)) return;
  if (json_) return write(stdout, json_line({{"type", "event"}, {"event", event.kind}}, event));
  if (event.kind == "progress") return show_progress(*event.data);
  write(stdout, colour_ ? event.coloured : event.text);
}

/// A bar that is drawn over itself, and wiped when it is full. The cursor stays at its start.
void Printer::show_progress(const Json& progress) const {
  constexpr uint64_t kWidth = 40;
  if (isatty(STDERR_FILENO) == 0) return;
  const uint64_t done = progress.value("done", uint64_t{0}), total = progress.value("total", uint64_t{0});
  if (done >= total) return write(stderr, "\x1b[K");
  write(stderr, fmt::format("[{:<{}}] {} of {}\x1b[K\r", std::string(kWidth * done / total, '#'), kWidth,
                            size_text(done), size_text(total)));
}

void Printer::event(std::string kind, Json data, const std::string& text) const {
  event({{std::make_shared<Json>(std::move(data)), text, text}, std::move(kind)});
}

void Printer::notice(const std::string& message) const { event("notice", {{"message", message}}, message + "\n"); }

void Printer::failure(std::string_view message) const {
  if (json_) write(stdout, agent::error_message({}, message) + "\n");
  write(stderr, fmt::format("warpstop: {}\n", message));
}

void Printer::write(FILE* stream, std::string_view text) const {
  if (text.empty()) return;
  if (before_writing) before_writing();
  // It is flushed at once, because the program writes to the same place.
  if (std::fwrite(text.data(), 1, text.size(), stream) == text.size() && std::fflush(stream) == 0) return;
  if (stream == stdout && first_output_error == 0) first_output_error = errno;
  if (errno == EPIPE)
    kill(getpid(), SIGPIPE);  // the write's own signal went to this thread, which SignalRelay cannot see
}

std::optional<std::string> Printer::output_error() {
  if (std::fflush(stdout) != 0 && first_output_error == 0) first_output_error = errno;
  if (std::ferror(stdout) == 0) return std::nullopt;
  return first_output_error != 0 ? std::strerror(first_output_error) : "a write failed";
}

}  // namespace warpstop::cli
