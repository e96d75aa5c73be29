#include "tools/cli/peer.h"

#include <nlohmann/json.hpp>

#include "runtime/agent/protocol.h"
#include "support/error.h"

namespace warpstop::cli {

using commands::Json;

namespace {

commands::Output output_in(const Json& message) {
  const std::string text = message.value("text", "");
  return {std::make_shared<Json>(message.value("data", Json::object())), text, message.value("coloured", text)};
}

Peer::Greeting greeting_in(const Json& message) {
  if (message.at("protocol") != agent::kProtocolVersion) {
    throw Error("the program's library is version {} and speaks protocol {}; this CLI speaks protocol {}",
                message.value("version", "?"), message.at("protocol").dump(), agent::kProtocolVersion);
  }
  Peer::Greeting greeting{message.at("pid"), message.at("program"), std::nullopt, message.at("stopped")};
  if (message.contains("rank")) greeting.rank = message.at("rank").get<unsigned>();
  return greeting;
}

}  // namespace

void Peer::attach() { request({{"method", "attach"}, {"protocol", agent::kProtocolVersion}}, {}); }

void Peer::verify(const preempt::VerifyRequest& how) {
  Json message{{"method", "verify"}, {"seed", how.seed}};
  if (how.sample) message["sample"] = *how.sample;
  if (how.launches) message["launches"] = *how.launches;
  if (!how.skipped.empty()) message["skip"] = how.skipped;
  request(std::move(message), {});
}

void Peer::submit(const std::string& line, OnResult done, uint32_t least_number) {
  Json message{{"method", "command"}, {"line", line}};
  if (least_number != 0) message["least_number"] = least_number;
  request(std::move(message), [done = std::move(done)](const Json& reply) {
    if (done)
      done({output_in(reply), reply.value("command", ""), reply.value("error", ""), reply.value("more", false)});
  });
}

void Peer::complete(const std::string& line, std::function<void(std::vector<std::string>)> done) {
  request({{"method", "complete"}, {"line", line}},
          [done = std::move(done)](const Json& reply) { done(reply.value("lines", std::vector<std::string>())); });
}

void Peer::request(Json message, OnReply on_reply) {
  message["id"] = next_id_;
  const std::string line = agent::to_line(message);
  if (line.size() > agent::kLongestRequest) {  // the server would hang up
    if (on_reply) on_reply({{"error", fmt::format("A command is limited to {} bytes.", agent::kLongestRequest)}});
    return;
  }
  if (on_reply) waiting_[next_id_] = std::move(on_reply);
  ++next_id_;
  channel_.queue(line);
  channel_.send();
}

pollfd Peer::waits_for() const {
  return {closed() ? -1 : channel_.descriptor(), static_cast<short>(POLLIN | (channel_.unsent() > 0 ? POLLOUT : 0))};
}

void Peer::pump() {
  channel_.send();
  channel_.receive();
  while (const auto line = channel_.next_line()) {
    const Json message = Json::parse(*line, nullptr, /*allow_exceptions=*/false);
    if (message.is_object()) receive(message);  // a program that dies may leave half a line
  }
}

void Peer::receive(const Json& message) {
  const std::string type = message.value("type", "");
  if (type == "hello") {
    greeting_ = greeting_in(message);
  } else if (type == "event") {
    const commands::Event event{output_in(message), message.value("event", "")};
    if (event.kind == "held") held_ = true;
    // A launch that ends by itself may be another GPU's.
    const bool killed = event.kind == "launch-ended" && event.data->value("outcome", "") == "killed";
    if (event.kind == "resumed" || killed) held_ = false;
    if (event.kind == "exited") exited_ = true;
    on_event_(*this, event);
  } else if (auto waiting = waiting_.extract(message.value("id", int64_t{0}))) {
    waiting.mapped()(message);
  }
}

}  // namespace warpstop::cli
