#include "tools/cli/dap/wire.h"

#include <fcntl.h>
#include <poll.h>
#include <pty.h>
#include <unistd.h>

#include "runtime/commands/parse/script.h"
#include "support/error.h"
#include "support/signals.h"
#include "support/words.h"

namespace warpstop::cli::dap {
namespace {

constexpr size_t kLongestHeader = 4096, kLongestMessage = 16 << 20;
constexpr int kDeepestMessage = 64;

/// A terminal rather than a pipe, so that a program's lines appear when they are printed.
protocol::Descriptor capture(int stream) {
  int near = -1, far = -1;
  termios raw{};
  cfmakeraw(&raw);
  protocol::checked(openpty(&near, &far, nullptr, &raw, nullptr), "make a terminal for the program's output");
  fcntl(near, F_SETFD, FD_CLOEXEC);
  fcntl(near, F_SETFL, O_NONBLOCK);
  dup2(protocol::Descriptor(far).get(), stream);
  return protocol::Descriptor(near);
}

size_t content_length(std::string_view header) {
  constexpr std::string_view kField = "Content-Length:";
  for (const commands::ScriptLine& line : commands::parse_script(header)) {
    if (strncasecmp(line.text.c_str(), kField.data(), kField.size()) != 0) continue;
    return parse_number(trim(std::string_view(line.text).substr(kField.size())), "Content-Length", kLongestMessage);
  }
  throw Error("a message's header has no Content-Length");
}

}  // namespace

Wire::Wire()
    : input_(protocol::duplicate(STDIN_FILENO)),
      output_(protocol::duplicate(STDOUT_FILENO)),
      standard_error_(protocol::duplicate(STDERR_FILENO)),
      captures_{{{"stdout", capture(STDOUT_FILENO)}, {"stderr", capture(STDERR_FILENO)}}} {
  dup2(protocol::Descriptor(open("/dev/null", O_RDONLY)).get(), STDIN_FILENO);
  sigset_t broken_pipe;
  sigemptyset(&broken_pipe);
  sigaddset(&broken_pipe, SIGPIPE);
  pthread_sigmask(SIG_BLOCK, &broken_pipe, nullptr);  // not ignored, since the program would inherit that
  start_detached([this] {
    std::array<pollfd, 2> waits{{{captures_[0].source.get(), POLLIN}, {captures_[1].source.get(), POLLIN}}};
    while (poll(waits.data(), waits.size(), -1) >= 0 || errno == EINTR) forward_output(/*all=*/false);
  });
}

bool Wire::receive() {
  std::array<char, 65536> chunk;
  const ssize_t count = read(input_.get(), chunk.data(), chunk.size());
  if (count > 0) received_.append(chunk.data(), count);
  return count > 0 || (count < 0 && (errno == EINTR || errno == EAGAIN));
}

std::optional<Json> Wire::next_message() {
  constexpr std::string_view kEndOfHeader = "\r\n\r\n";
  const size_t end = received_.find(kEndOfHeader);
  if (std::min(end, received_.size()) > kLongestHeader)
    throw Error("a message's header is limited to {} bytes", kLongestHeader);
  if (end == std::string::npos) return std::nullopt;
  const size_t start = end + kEndOfHeader.size(), length = content_length(std::string_view(received_).substr(0, end));
  if (received_.size() < start + length) return std::nullopt;
  // Copying a message recurses.
  const auto is_shallow = [](int depth, Json::parse_event_t, Json&) { return depth < kDeepestMessage; };
  Json message = Json::parse(received_.substr(start, length), is_shallow, /*allow_exceptions=*/false);
  received_.erase(0, start + length);
  return message;
}

void Wire::send(Json message) {
  const std::lock_guard lock(mutex_);
  message["seq"] = ++last_sequence_;
  const std::string body = protocol::to_line(message);
  const std::string framed = fmt::format("Content-Length: {}\r\n\r\n{}", body.size(), body);
  for (std::string_view rest = framed; !rest.empty();) {
    pollfd ready{output_.get(), POLLOUT};
    poll(&ready, 1, -1);
    const ssize_t count = write(output_.get(), rest.data(), rest.size());
    if (count < 0 && errno != EAGAIN && errno != EINTR) return;  // the editor has gone, as the input will show
    rest.remove_prefix(std::max<ssize_t>(count, 0));
  }
}

void Wire::send_event(const std::string& name, Json body) {
  send({{"type", "event"}, {"event", name}, {"body", std::move(body)}});
}

void Wire::flush_output() {
  std::fflush(nullptr);
  forward_output(/*all=*/true);
}

void Wire::forward_output(bool all) {
  const std::lock_guard lock(mutex_);
  for (auto& [category, source, unsent] : captures_) {
    std::array<char, 4096> chunk;
    for (ssize_t count = 0; unsent.size() < (1 << 20) && (count = read(source.get(), chunk.data(), chunk.size())) > 0;)
      unsent.append(chunk.data(), count);
    size_t whole = unsent.size();  // a letter of several bytes may have come in part
    while (!all && whole > 0 && unsent.size() - whole < 4 && (unsent[whole - 1] & 0x80) != 0) {
      if ((unsent[--whole] & 0x40) != 0) break;
    }
    if (whole > 0) send_event("output", {{"category", category}, {"output", unsent.substr(0, whole)}});
    unsent.erase(0, whole);
  }
}

void Wire::give_back_standard_error() {
  std::ignore = dup(STDERR_FILENO);  // the terminal stays open, or its reader would spin
  dup2(standard_error_.get(), STDERR_FILENO);
}

}  // namespace warpstop::cli::dap
