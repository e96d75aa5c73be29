
#include "runtime/agent/agent.h"
#include "runtime/commands/render/render.h"
#include "runtime/cuda/launches/cuda_launches.h"
#include "runtime/protocol/messages.h"
#include "warpstop/warpstop.h"

namespace warpstop::agent {
namespace {

thread_local std::string api_error;

/// Owns the strings that the C structure points to.
struct OwnedOutput : warpstop_output {
  OwnedOutput(const std::string& coloured, std::string data)
      : owned_text(commands::without_styles(coloured)), owned_json(std::move(data)) {
    text = owned_text.c_str();
    json = owned_json.c_str();
  }
  OwnedOutput(const OwnedOutput&) = delete;

  std::string owned_text, owned_json;
};

/// No exception may reach a C caller.
template <typename T, typename Body>
T guarded_call(T on_failure, Body body) {
  try {
    api_error.clear();
    return body();
  } catch (const std::exception& error) {
    api_error = error.what();
    return on_failure;
  }
}

/// The text is command lines or, with a `command`, that command's arguments.
api::Output execute_or_throw(const char* text, std::string_view command = {}) {
  commands::Script script = commands::parse_script(text == nullptr ? "" : text);
  if (script.empty()) throw Error("the text is empty");
  cuda::wait_for_own_launches();  // a command applies to the launches that come after it
  commands::Dialogue dialogue = Agent::get().unattended().new_dialogue();
  api::Output output;
  for (commands::ScriptLine& line : script) {
    line.command = command;
    output = Agent::get().unattended().execute(dialogue, line);
    api::require(output);
  }
  if (output.more) throw Error("{}", commands::kListHasNoEnd);
  return output;
}

}  // namespace
}  // namespace warpstop::agent

using namespace warpstop;
using namespace warpstop::agent;

const char* warpstop_version() { return WARPSTOP_VERSION; }

const char* warpstop_last_error() { return api_error.c_str(); }

int warpstop_break(const char* location) {
  return guarded_call(
      -1, [&] { return static_cast<int>(execute_or_throw(location, "break").data.get<api::Breakpoint>().number); });
}

warpstop_output* warpstop_command(const char* line) {
  return guarded_call<warpstop_output*>(nullptr, [&] {
    const api::Output output = execute_or_throw(line);
    return new OwnedOutput(output.text, protocol::data_text(output.data));
  });
}

void warpstop_free(warpstop_output* output) { delete static_cast<OwnedOutput*>(output); }

int warpstop_on_stop(warpstop_stop_handler handler, void* context) {
  return guarded_call(-1, [&] {
    const auto call = [=](const api::Event& stop) {
      const OwnedOutput output(commands::render(stop), protocol::data_text(stop));
      handler(&output, context);
    };
    Agent::get().unattended().set_stop_handler(handler != nullptr ? UnattendedClient::StopHandler(call) : nullptr);
    cuda::make_launch_calls_wait(handler != nullptr);
    return 0;
  });
}
