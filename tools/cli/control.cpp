#include "tools/cli/control.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <array>

#include "runtime/protocol/messages.h"

namespace warpstop::cli {
namespace {

std::string answer_to(std::string_view line, Debuggee& debuggee) {
  std::optional<int64_t> id;
  try {
    if (line.size() > protocol::kLongestRequest) {
      throw api::Failure(api::ErrorKind::kSyntax, "A request is limited to {} bytes.", protocol::kLongestRequest);
    }
    const protocol::Request request = protocol::read_request(line, id);
    if (const auto* typed = std::get_if<api::Request>(&request))
      return protocol::reply_message(id, debuggee.call(*typed));
    if (const auto* command = std::get_if<protocol::CommandLine>(&request))
      return protocol::result_message(id.value_or(0), debuggee.execute({command->line}));
    if (const auto* partial = std::get_if<protocol::CompleteLine>(&request))
      return protocol::completions_message(id.value_or(0), debuggee.dialogue().complete(partial->line, debuggee.call));
    return protocol::reply_message(id, {});
  } catch (const Error& error) {
    return protocol::reply_message(id, {.failure = api::Failure::from(error)});
  }
}

}  // namespace

FILE* open_control(int socket) {
  struct stat status {};
  FILE* stream = fstat(socket, &status) == 0 && S_ISSOCK(status.st_mode) ? fdopen(socket, "w") : nullptr;
  if (stream == nullptr) throw UsageError("--control: descriptor {} is not an open socket", socket);
  fcntl(socket, F_SETFD, FD_CLOEXEC);
  fcntl(socket, F_SETFL, fcntl(socket, F_GETFL) & ~O_NONBLOCK);
  return stream;
}

std::optional<std::string> read_control_line(int socket) {
  std::string line;
  std::array<char, 4096> chunk{};
  while (!line.ends_with('\n')) {
    const ssize_t ready = recv(socket, chunk.data(), chunk.size(), MSG_PEEK);
    if (ready <= 0) return std::nullopt;
    const size_t end = std::string_view(chunk.data(), ready).find('\n');
    const ssize_t taken = recv(socket, chunk.data(), end == std::string_view::npos ? ready : end + 1, 0);
    if (taken <= 0) return std::nullopt;
    line.resize(std::min(line.size(), protocol::kLongestRequest));  // a longer line is refused whatever it holds
    line.append(chunk.data(), taken);
  }
  return line;
}

void serve_control(int socket, Debuggee& debuggee, const Printer& printer) {
  printer.echo(protocol::hello_message(debuggee.stop() != nullptr) + '\n');
  debuggee.give_way_to(socket);
  while (true) {
    if (debuggee.wait(socket) != Debuggee::Wakeup::kInput) continue;
    const std::optional<std::string> line = read_control_line(socket);
    if (!line) break;
    printer.echo(answer_to(*line, debuggee) + '\n');
  }
  debuggee.give_way_to(-1);
}

}  // namespace warpstop::cli
