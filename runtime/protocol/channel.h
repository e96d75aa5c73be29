#pragma once

#include <optional>
#include <string>

#include "runtime/protocol/socket.h"

namespace warpstop::protocol {

/// Lines over a non-blocking socket. Nothing here waits, and a peer that has gone raises no SIGPIPE.
class Channel {
 public:
  explicit Channel(Descriptor socket) : socket_(std::move(socket)) {}

  int descriptor() const { return socket_.get(); }

  /// Reads some of what has arrived. Unlike sending, it also works on a pipe that poll() has found ready.
  void receive();
  /// The next whole line, without its end. After the peer's last byte, what is left counts as a line.
  std::optional<std::string> next_line();
  size_t unread() const { return input_.size() - taken_; }
  /// The peer will send no more. It may still be reading.
  bool input_ended() const { return input_ended_; }

  void queue(std::string_view line);
  /// Writes as much of the queue as the socket takes. If the peer has gone, the queue is dropped.
  void send();
  size_t unsent() const { return output_.size() - sent_; }

  void close() { socket_.close(); }

 private:
  Descriptor socket_;
  std::string input_, output_;
  size_t taken_ = 0, searched_ = 0, sent_ = 0;
  bool input_ended_ = false;
};

}  // namespace warpstop::protocol
