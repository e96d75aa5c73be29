#include <nlohmann/json.hpp>

#include "runtime/agent/agent.h"
#include "runtime/agent/protocol.h"
#include "warpstop/warpstop.h"

namespace warpstop::agent {
namespace {

thread_local std::string api_error;

/// Owns the strings that the C structure points to.
struct OwnedOutput : warpstop_output {
  explicit OwnedOutput(const commands::Output& output) : owned_text(output.text), owned_json(to_line(*output.data)) {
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

commands::Result execute_or_throw(std::string_view prefix, const char* text) {
  const Script script = parse_script(text == nullptr ? "" : text);
  if (script.empty()) throw Error("the text is empty");
  commands::Result result;
  for (const ScriptLine& line : script) {
    result = Agent::get().pilot().execute(std::string(prefix) + line.text);
    if (!result.ok()) throw Error("{}", result.error);
  }
  if (result.more) {
    while (result.more) result = Agent::get().pilot().execute("end");  // or it would swallow the next calls
    throw Error("{}", kListHasNoEnd);
  }
  return result;
}

}  // namespace
}  // namespace warpstop::agent

using namespace warpstop::agent;

const char* warpstop_version() { return WARPSTOP_VERSION; }

const char* warpstop_last_error() { return api_error.c_str(); }

int warpstop_break(const char* location) {
  return guarded_call(-1, [&] { return execute_or_throw("break ", location).data->at("number").get<int>(); });
}

warpstop_output* warpstop_command(const char* line) {
  return guarded_call<warpstop_output*>(nullptr, [&] { return new OwnedOutput(execute_or_throw("", line)); });
}

void warpstop_free(warpstop_output* output) { delete static_cast<OwnedOutput*>(output); }

int warpstop_on_stop(warpstop_stop_handler handler, void* context) {
  return guarded_call(-1, [&] {
    const auto call = [=](const warpstop::commands::Event& stop) {
      const OwnedOutput output(stop);
      handler(&output, context);
    };
    Agent::get().pilot().set_stop_handler(handler != nullptr ? Pilot::StopHandler(call) : nullptr);
    return 0;
  });
}
