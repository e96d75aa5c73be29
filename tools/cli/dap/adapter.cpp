#include "tools/cli/dap/adapter.h"

#include "runtime/commands/text.h"
#include "support/words.h"
#include "tools/cli/dap/breakpoints.h"
#include "tools/cli/dap/memory.h"
#include "tools/cli/dap/variables.h"
#include "tools/cli/dap/wire.h"

namespace warpstop::cli::dap {
namespace {

Json capabilities() {
  Json all{{"exceptionBreakpointFilters",
            {{{"filter", "memory"}, {"label", "Bad memory accesses"}},
             {{"filter", "nan"}, {"label", "NaNs and infinities"}}}}};
  for (const char* name :
       {"ConfigurationDoneRequest", "ConditionalBreakpoints", "HitConditionalBreakpoints", "FunctionBreakpoints",
        "InstructionBreakpoints", "DataBreakpoints", "StepBack", "SteppingGranularity", "EvaluateForHovers",
        "SetVariable", "SetExpression", "ValueFormattingOptions", "CompletionsRequest", "ReadMemoryRequest",
        "WriteMemoryRequest", "DisassembleRequest", "DelayedStackTraceLoading"}) {
    all[fmt::format("supports{}", name)] = true;
  }
  return all;
}

/// The protocol's "stopped" event for one of the debugger's.
Json stop_body(const Json& stop) {
  static const std::map<std::string, std::string> kReasons{
      {"breakpoint", "breakpoint"}, {"watchpoint", "data breakpoint"},
      {"catchpoint", "exception"},  {"error", "exception"},
      {"interrupt", "pause"},       {"launch", "entry"}};
  const auto reason = kReasons.find(stop.value("reason", ""));
  Json body{{"reason", reason == kReasons.end() ? "step" : reason->second}, {"hitBreakpointIds", Json::array()}};
  if (stop.contains("error")) body["text"] = stop["error"];
  for (const Json& hit : stop.value("breakpoints", Json::array())) {
    if (!hit.contains("from_snapshot")) body["hitBreakpointIds"].push_back(hit.at("number"));
    if (hit.contains("error")) body["text"] = hit["error"];
    if (hit.contains("caught")) body["text"] = hit["caught"].value("message", "");
  }
  if (body.contains("text")) body["description"] = body["text"];
  return body;
}

/// From `launch` or `attach` on. Requests only queue their events, since those must follow the response.
class Session {
 public:
  Session(Wire& wire, const Json& client, bool attach, const Json& configuration)
      : wire_(wire),
        invalidates_(client.value("supportsInvalidatedEvent", false)),
        debuggee_(attach, configuration),
        places_(debuggee_, client) {
    stops_on_entry_ = debuggee_.debugs() && configuration.value("stopOnEntry", false);
    variables_.on_pick = [this] { pick(); };
    if (stops_on_entry_) debuggee_.ask("set cuda break_on_launch application");
    queued_.emplace_back("initialized", Json::object());
  }

  Target& target() { return debuggee_.target(); }

  Json serve(const std::string& command, const Json& arguments) {
    const auto handler = handlers_.find(command);
    if (handler == handlers_.end()) throw Error("warpstop does not have the request \"{}\".", command);
    return handler->second(arguments);
  }

  void send_events() {
    for (auto& [name, body] : std::exchange(queued_, {})) wire_.send_event(name, std::move(body));
    do {
      while (const auto event = debuggee_.next_event()) translate(*event);
      if (target().lost() || failed_to_start_) terminate();
    } while (report_stop());  // which runs commands, and so may bring more events
  }

 private:
  using Handler = std::function<Json(const Json&)>;

  template <typename Part>
  static Handler to(Part& part, Json (Part::*request)(const Json&)) {
    return [&part, request](const Json& arguments) { return (part.*request)(arguments); };
  }

  /// `fine` is the command for the granularity of instructions.
  Handler motion(const char* command, const char* fine) {
    return [=, this](const Json& arguments) {
      threads_.select_thread(arguments.at("threadId"));
      return resume(arguments.value("granularity", "") == "instruction" ? fine : command);
    };
  }

  Json resume(std::string_view command) {
    debuggee_.ask(fmt::format("{} &", command));
    return {{"allThreadsContinued", true}};
  }

  Json start(const Json&) {
    if (std::exchange(configured_, true)) return Json::object();
    try {
      if (debuggee_.needs_starting()) {
        debuggee_.ask("run &");
      } else if (!debuggee_.debugs()) {
        debuggee_.ask("continue &");  // a snapshot
      }
    } catch (const Error&) {
      failed_to_start_ = true;
      throw;
    }
    return Json::object();
  }

  /// In the console a line is an expression if it can be, since `n` or `x` is more likely a variable than a command.
  Json evaluate(const Json& arguments) {
    const std::string line(trim(arguments.at("expression").get<std::string>()));
    const bool in_console = arguments.value("context", "") == "repl";
    if (in_console && invalidates_) queued_.emplace_back("invalidated", Json{{"areas", {"variables"}}});
    const auto match = in_console ? find_command(line) : std::nullopt;
    try {
      return variables_.evaluate(arguments);
    } catch (const Error&) {
      if (!match) throw;
    }
    return run_command(line, *match->command);
  }

  Json run_command(const std::string& line, const commands::Command& command) {
    if (command.flow == commands::Flow::kTakesLines || command.name == "detach") {
      throw Error("\"{}\" cannot be used in the editor's console.", command.name);
    }
    const bool waits = command.flow == commands::Flow::kRuns && !line.ends_with('&');
    const commands::Result result =
        command.name == "wait" ? success("wait") : target().execute(waits ? line + " &" : line);
    if (!result.ok()) throw Error("{}", result.error);
    for (Json& body : removals()) queued_.emplace_back("breakpoint", std::move(body));
    if (result.data && result.data->value("switched", false)) pick();
    return {{"result", result.text.substr(0, result.text.find_last_not_of('\n') + 1)}, {"variablesReference", 0}};
  }

  /// The bodies of the events that take deleted breakpoints out of the editor.
  std::vector<Json> removals() {
    std::vector<Json> bodies;
    for (const uint32_t number : breakpoints_.take_deleted()) {
      bodies.push_back({{"reason", "removed"}, {"breakpoint", {{"id", number}, {"verified", false}}}});
    }
    return bodies;
  }

  Json complete(const Json& arguments) {
    const auto row = arguments.contains("line") ? std::optional(arguments["line"].get<int64_t>()) : std::nullopt;
    const std::string typed = places_.text_before(arguments.at("text").get<std::string>(), row, arguments.at("column"));
    const size_t word = commands::last_word(typed).size();
    Json targets = Json::array();
    for (const std::string prefix : {"output ", ""}) {
      for (const std::string& line : target().complete(prefix + typed)) {
        targets.push_back({{"label", line.substr(prefix.size() + typed.size() - word)}});
      }
    }
    return {{"targets", std::move(targets)}};
  }

  /// Editors turn to the thread of a "stopped" event, and to no other.
  void pick() {
    queued_.emplace_back("stopped", Json{{"reason", "goto"},
                                         {"description", "Picked"},
                                         {"threadId", threads_.show_focus()},
                                         {"allThreadsStopped", true}});
  }

  void translate(const commands::Event& event) {
    const Json& data = *event.data;
    if (event.kind == "stopped") last_stop_ = data;
    if (event.kind == "resumed" || event.kind == "held" || event.kind == "launch-ended" || event.kind == "exited")
      leave_stop();
    if (event.kind == "exited" || event.kind == "stopped") wire_.flush_output();
    if (event.kind == "breakpoint") {
      if (const auto now = breakpoints_.describe(data.at("number")))
        wire_.send_event("breakpoint", {{"reason", "changed"}, {"breakpoint", *now}});
    }
    const bool editor_shows_it = event.kind == "stopped" && !stop_body(data).contains("text");
    if (!event.text.empty() && !editor_shows_it)
      wire_.send_event("output", {{"category", "console"}, {"output", event.text}});
    if (event.kind != "exited") return;
    wire_.send_event("exited", {{"exitCode", data.value("status", 0)}});
    terminate();
  }

  void leave_stop() {
    if (!threads_.stopped()) return;
    threads_.forget_stop();
    variables_.forget_stop();
    wire_.send_event("continued", {{"threadId", stopped_thread_}, {"allThreadsContinued", true}});
  }

  /// By state, not by event: when one process of a program resumes, another may have been stopped for long.
  bool report_stop() {
    if (!configured_ || threads_.stopped() || !target().stopped()) return false;
    Json body = stop_body(last_stop_);
    try {
      if (std::exchange(stops_on_entry_, false)) debuggee_.ask("set cuda break_on_launch none");
      stopped_thread_ = threads_.show_focus();
    } catch (const Error& error) {  // another client has resumed it
      wire_.send_event("output", {{"category", "console"}, {"output", fmt::format("{}\n", error.what())}});
      return false;
    }
    for (Json& removal : removals()) wire_.send_event("breakpoint", std::move(removal));  // by a breakpoint's commands
    body.update({{"threadId", stopped_thread_}, {"allThreadsStopped", true}});
    wire_.send_event("stopped", std::move(body));
    return true;
  }

  void terminate() {
    if (!std::exchange(terminated_, true)) wire_.send_event("terminated", Json::object());
  }

  Wire& wire_;
  const bool invalidates_;
  bool stops_on_entry_ = false, configured_ = false, failed_to_start_ = false, terminated_ = false;
  Debuggee debuggee_;
  Places places_;
  Breakpoints breakpoints_{debuggee_, places_};
  Threads threads_{debuggee_, places_};
  Variables variables_{debuggee_, threads_};
  std::vector<std::pair<std::string, Json>> queued_;
  Json last_stop_ = Json::object();
  int64_t stopped_thread_ = Threads::kRunningGpu;

  const std::map<std::string, Handler> handlers_{
      {"configurationDone", to(*this, &Session::start)},
      {"setBreakpoints", to(breakpoints_, &Breakpoints::set_in_source)},
      {"setFunctionBreakpoints", to(breakpoints_, &Breakpoints::set_on_functions)},
      {"setInstructionBreakpoints", to(breakpoints_, &Breakpoints::set_on_instructions)},
      {"setDataBreakpoints", to(breakpoints_, &Breakpoints::set_on_data)},
      {"setExceptionBreakpoints", to(breakpoints_, &Breakpoints::set_catches)},
      {"dataBreakpointInfo", to(variables_, &Variables::data_breakpoint_info)},
      {"continue", [this](const Json&) { return resume("continue"); }},
      {"reverseContinue", [this](const Json&) { return resume("reverse-continue"); }},
      {"pause", [this](const Json&) { return debuggee_.ask("interrupt &"); }},
      {"next", motion("next", "nexti")},
      {"stepIn", motion("step", "stepi")},
      {"stepOut", motion("finish", "finish")},
      {"stepBack", motion("reverse-next", "reverse-stepi")},
      {"threads", to(threads_, &Threads::list)},
      {"stackTrace", to(threads_, &Threads::stack_trace)},
      {"scopes", to(variables_, &Variables::scopes)},
      {"variables", to(variables_, &Variables::children)},
      {"setVariable", to(variables_, &Variables::set_variable)},
      {"setExpression", to(variables_, &Variables::set_expression)},
      {"evaluate", to(*this, &Session::evaluate)},
      {"completions", to(*this, &Session::complete)},
      {"source", to(places_, &Places::source)},
      {"disassemble", to(places_, &Places::disassemble)},
      {"readMemory", [this](const Json& arguments) { return read_memory(debuggee_, arguments); }},
      {"writeMemory", [this](const Json& arguments) { return write_memory(debuggee_, arguments); }},
  };
};

class Adapter {
 public:
  void run() {
    try {
      while (!over_ && take_input()) {
        for (std::optional<Json> message; !over_ && (message = wire_.next_message());) answer(*message);
        if (session_ && !over_) session_->send_events();
      }
    } catch (const std::exception&) {
      finish();
      wire_.give_back_standard_error();
      throw;
    }
    finish();
  }

 private:
  /// False when the editor has gone.
  bool take_input() {
    const bool readable = !session_ || session_->target().wait(wire_.input()) == Target::Wakeup::kInput;
    return !readable || wire_.receive();
  }

  void finish() {
    if (!std::exchange(over_, true) && session_) session_->target().finish();
  }

  void answer(const Json& request) {
    if (!request.is_object() || !request.value("seq", Json()).is_number_integer() ||
        !request.value("command", Json()).is_string()) {
      return wire_.send_event("output",
                              {{"category", "important"}, {"output", "A message is no request, and is ignored.\n"}});
    }
    Json response{{"type", "response"}, {"request_seq", request["seq"]}, {"command", request["command"]}};
    const auto fail = [&](const std::string& reason) {
      response.update({{"success", false}, {"message", reason}, {"body", Json::object()}});
    };
    try {
      const Json arguments = request.value("arguments", Json());
      response.update(
          {{"body", serve(request["command"], arguments.is_null() ? Json::object() : arguments)}, {"success", true}});
    } catch (const Json::exception& error) {
      fail(fmt::format("The request's arguments are wrong: {}", error.what()));
    } catch (const std::exception& error) {
      fail(error.what());
    }
    wire_.send(std::move(response));
    if (session_ && !over_) session_->send_events();
  }

  Json serve(const std::string& command, const Json& arguments) {
    if (command == "initialize") {
      client_ = arguments;
      return capabilities();
    }
    if (command == "disconnect") {
      finish();
    } else if (command == "launch" || command == "attach") {
      if (session_) throw Error("This adapter is debugging something already.");
      session_.emplace(wire_, client_, command == "attach", arguments);
    } else {
      if (!session_) throw Error("\"launch\" or \"attach\" must come first.");
      return session_->serve(command, arguments);
    }
    return Json::object();
  }

  Wire wire_;
  Json client_ = Json::object();
  std::optional<Session> session_;
  bool over_ = false;
};

}  // namespace

void serve() {
  static Adapter& adapter = *new Adapter;  // never destroyed, since its threads go on
  adapter.run();
}

}  // namespace warpstop::cli::dap
