#include "runtime/commands/dialogue.h"
#include "runtime/protocol/messages.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace warpstop;
  // Mutations seldom leave JSON whole, so the input is also taken as a command file.
  for (const commands::ScriptLine& line : commands::parse_script(fuzz::text_at(data, size), "file")) {
    commands::split_at_semicolons(line.text);
    commands::perform_line(line.text, [](const api::Request&) { return api::Reply(); });
  }
  std::optional<int64_t> id;
  std::string reply;
  try {
    const protocol::Request request = protocol::read_request(fuzz::text_at(data, size), id);
    reply = protocol::request_message(id.value_or(0), request);
  } catch (const Error& error) {
    reply = protocol::reply_message(id, {.failure = api::Failure::from(error)});
  }
  ensure(reply.find('\n') == std::string::npos, "a reply is not one line");
  return 0;
}
