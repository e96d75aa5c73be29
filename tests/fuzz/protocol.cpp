#include "runtime/agent/protocol.h"

#include "runtime/agent/script.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace warpstop;
  // Mutations seldom leave JSON whole, so the input is also taken as a command file.
  for (const agent::ScriptLine& line : agent::parse_script(fuzz::text_at(data, size), "file")) {
    agent::split_at_semicolons(line.text);
  }
  std::optional<int64_t> id;
  std::string reply;
  try {
    const agent::Request request = agent::parse_request(fuzz::text_at(data, size), id);
    reply = agent::completions_message(request.id, agent::split_at_semicolons(request.line));
  } catch (const Error& error) {
    reply = agent::error_message(id, error.what());
  }
  ensure(reply.find('\n') == std::string::npos, "a reply is not one line");
  return 0;
}
