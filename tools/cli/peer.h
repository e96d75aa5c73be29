#pragma once

#include <poll.h>

#include <functional>
#include <map>

#include "runtime/agent/channel.h"
#include "runtime/commands/output.h"
#include "runtime/preempt/verify.h"

namespace warpstop::cli {

/// The client's end of the protocol: one debugger, in this process or another. Callbacks run inside pump().
class Peer {
 public:
  struct Greeting {
    int process = 0;
    std::string program;
    std::optional<unsigned> rank;
    bool stopped = false;
  };
  using OnEvent = std::function<void(Peer&, const commands::Event&)>;
  using OnResult = std::function<void(const commands::Result&)>;

  Peer(agent::Descriptor socket, OnEvent on_event) : channel_(std::move(socket)), on_event_(std::move(on_event)) {}

  // A request's callback is never called if the connection closes first.
  void attach();
  void verify(const preempt::VerifyRequest& request);
  /// A breakpoint that the line sets gets a number of at least `least_number`.
  void submit(const std::string& line, OnResult done = {}, uint32_t least_number = 0);
  void complete(const std::string& line, std::function<void(std::vector<std::string>)> done);

  pollfd waits_for() const;
  /// Sends and receives what it can without waiting. Throws an Error if the other end speaks another protocol.
  void pump();

  const std::optional<Greeting>& greeting() const { return greeting_; }
  bool closed() const { return channel_.input_ended(); }
  /// Its program has said that it is ending, or has died.
  bool ended() const { return exited_ || closed(); }
  /// A kernel is stopped, and stays so until a user resumes it.
  bool held() const { return held_ && !ended(); }

 private:
  using OnReply = std::function<void(const commands::Json&)>;
  void request(commands::Json message, OnReply on_reply);
  void receive(const commands::Json& message);

  agent::Channel channel_;
  OnEvent on_event_;
  std::optional<Greeting> greeting_;
  std::map<int64_t, OnReply> waiting_;
  int64_t next_id_ = 1;
  bool held_ = false, exited_ = false;
};

}  // namespace warpstop::cli
