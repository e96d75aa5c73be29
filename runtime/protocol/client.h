#pragma once

#include <poll.h>

#include "runtime/protocol/channel.h"
#include "runtime/protocol/messages.h"

namespace warpstop::protocol {

/// The client's end of a connection to one debugger, in this process or another. Callbacks run inside pump().
class Client {
 public:
  using OnEvent = std::function<void(Client&, const api::Event&)>;
  using OnReply = std::function<void(const api::Reply&)>;

  Client(Descriptor socket, OnEvent on_event) : channel_(std::move(socket)), on_event_(std::move(on_event)) {}

  /// The callback is never called if the connection closes first.
  void submit(const Request& request, OnReply done = {});

  pollfd waits_for() const;
  /// Sends and receives what it can without waiting. Throws an Error if the other end speaks another protocol.
  void pump();

  const std::optional<Hello>& greeting() const { return greeting_; }
  bool closed() const { return channel_.input_ended(); }
  /// Its program has said that it is ending, or has died.
  bool ended() const { return exited_ || closed(); }
  /// A kernel is stopped, and stays so until a user resumes it.
  bool held() const { return held_ && !ended(); }
  const api::Stopped& last_stop() const { return last_stop_; }

 private:
  void note(const api::Event& event);

  Channel channel_;
  OnEvent on_event_;
  std::optional<Hello> greeting_;
  api::Stopped last_stop_;
  std::map<int64_t, OnReply> waiting_;
  int64_t next_id_ = 1;
  bool held_ = false, exited_ = false;
};

}  // namespace warpstop::protocol
