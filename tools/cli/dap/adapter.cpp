#include "tools/cli/dap/adapter.h"

#include "runtime/commands/definitions.h"
#include "runtime/commands/render/render.h"
#include "support/exceptions.h"
#include "support/words.h"
#include "tools/cli/dap/breakpoints.h"
#include "tools/cli/dap/findings.h"
#include "tools/cli/dap/memory.h"
#include "tools/cli/dap/variables.h"
#include "tools/cli/dap/wire.h"

namespace warpstop::cli::dap {
namespace {

using api::Action;

Json capabilities() {
  Json all{{"exceptionBreakpointFilters",
            {{{"filter", "memory"}, {"label", "Bad memory accesses"}},
             {{"filter", "race"}, {"label", "Races"}},
             {{"filter", "unwritten"}, {"label", "Reads of unwritten memory"}},
             {{"filter", "sync"}, {"label", "Misused barriers and shuffles"}},
             {{"filter", "nan"}, {"label", "NaNs and infinities"}}}}};
  for (const char* name :
       {"ConfigurationDoneRequest", "ConditionalBreakpoints", "HitConditionalBreakpoints", "FunctionBreakpoints",
        "InstructionBreakpoints", "DataBreakpoints", "StepBack", "SteppingGranularity", "EvaluateForHovers",
        "SetVariable", "SetExpression", "ValueFormattingOptions", "CompletionsRequest", "ReadMemoryRequest",
        "WriteMemoryRequest", "DisassembleRequest", "DelayedStackTraceLoading", "LogPoints", "ExceptionInfoRequest"}) {
    all[fmt::format("supports{}", name)] = true;
  }
  return all;
}

/// The protocol's "stopped" event for one of the debugger's.
Json stop_body(const api::Stopped& stop) {
  using enum api::StopReason;
  static const std::map<api::StopReason, std::string> kReasons{
      {kBreakpoint, "breakpoint"}, {kWatchpoint, "data breakpoint"},
      {kCatchpoint, "exception"},  {kError, "exception"},
      {kInterrupt, "pause"},       {kLaunch, "entry"}};
  Json body{{"reason", kReasons.contains(stop.reason) ? kReasons.at(stop.reason) : "step"},
            {"hitBreakpointIds", Json::array()}};
  api::Text text = stop.error;
  for (const api::Hit& hit : stop.breakpoints) {
    if (!hit.from_snapshot) body["hitBreakpointIds"].push_back(hit.number);
    if (hit.error) text = hit.error;
    if (hit.caught && &hit == main_finding(stop))
      text = trim(hit.caught->message + '\n' + commands::without_styles(commands::related_text(*hit.caught)));
  }
  if (text) body.update({{"text", *text}, {"description", *text}});
  return body;
}

/// From `launch` or `attach` on. Requests only queue their events, since those must follow the response.
class Session {
 public:
  Session(Wire& wire, const Json& client, bool attach, const Json& configuration)
      : wire_(wire),
        invalidates_(client.value("supportsInvalidatedEvent", false)),
        launch_(attach, configuration),
        places_(launch_, client) {
    stops_on_entry_ = launch_.debugs() && configuration.value("stopOnEntry", false);
    variables_.on_pick = [this] { pick(); };
    if (stops_on_entry_) launch_.ask(api::Settings{.break_on_launch = true});
    queued_.emplace_back("initialized", Json::object());
  }

  Debuggee& debuggee() { return launch_.debuggee(); }

  Json serve(const std::string& command, const Json& arguments) {
    const auto handler = handlers_.find(command);
    if (handler == handlers_.end()) throw Error("warpstop does not have the request \"{}\".", command);
    return handler->second(arguments);
  }

  void send_events() {
    for (auto& [name, body] : std::exchange(queued_, {})) wire_.send_event(name, std::move(body));
    do {
      while (const auto event = launch_.next_event()) translate(*event);
      if (debuggee().lost() || failed_to_start_) terminate();
    } while (report_stop());  // which makes requests, and so may bring more events
  }

 private:
  using Handler = std::function<Json(const Json&)>;

  template <typename Part>
  static Handler to(Part& part, Json (Part::*request)(const Json&)) {
    return [&part, request](const Json& arguments) { return (part.*request)(arguments); };
  }

  /// `fine` is the action for the granularity of instructions.
  Handler motion(Action action, Action fine) {
    return [=, this](const Json& arguments) {
      threads_.select(threads_.thread_in(arguments));
      return execute(arguments.value("granularity", "") == "instruction" ? fine : action);
    };
  }

  Json execute(Action action) {
    launch_.ask(api::Execute{.action = action, .background = true});
    return action == Action::kInterrupt ? Json::object() : Json{{"allThreadsContinued", true}};
  }

  Json start(const Json&) {
    if (std::exchange(configured_, true)) return Json::object();
    try {
      if (launch_.needs_starting()) {
        execute(Action::kRun);
      } else if (!launch_.debugs()) {
        execute(Action::kContinue);  // a snapshot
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
    const commands::Dialogue& dialogue = debuggee().dialogue();
    const bool may_be_command =
        in_console && (commands::command_table().try_find(line) || commands::opens_block(line) ||
                       commands::find_definition(dialogue.defined(), line) != nullptr);
    try {
      if (!in_console || !dialogue.in_block()) return variables_.evaluate(arguments);
    } catch (const Error&) {
      if (!may_be_command) throw;
    }
    threads_.select(threads_.frame_in(arguments));  // commands act on the focus
    const std::string text = commands::without_styles(run_in_console(line));
    return {{"result", text.substr(0, text.find_last_not_of('\n') + 1)}, {"variablesReference", 0}};
  }

  /// A block may come at once, or line by line.
  std::string run_in_console(const std::string& lines) {
    std::string text;
    debuggee().give_way_to(wire_.input());  // an editor has no Ctrl-C, so its next request ends a long script
    const OnLeaving done([this] { debuggee().give_way_to(-1); });
    for (const commands::ScriptLine& line : commands::parse_script(lines)) {
      const auto match = commands::command_table().try_find(line.text);
      if (match && match->command->name == "detach" && !debuggee().dialogue().in_block()) {
        throw Error("\"detach\" cannot be used in the editor's console.");
      }
      const Result result = debuggee().execute(line, /*in_background=*/true);
      text += result.text;
      for (Json& body : removals()) queued_.emplace_back("breakpoint", std::move(body));
      if (result.failure)
        throw api::Failure(result.failure->kind, "{}{}", commands::without_styles(text), result.failure->what());
      if (const auto* selection = result.as<api::Selection>(); selection != nullptr && selection->switched) pick();
    }
    return debuggee().dialogue().in_block() ? text + ">" : text;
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
    const std::string_view word = last_word(typed);
    const api::Scope scope = threads_.frame_in(arguments);
    const api::Reply reply = debuggee().call(api::CompleteWord{scope, api::Subject::kExpression, typed});
    std::set<std::string> labels;
    if (const auto* found = reply.as<api::Words>()) labels.insert(found->words.begin(), found->words.end());
    for (const std::string& line : debuggee().dialogue().complete(typed, debuggee().call, scope))
      labels.insert(line.substr(typed.size() - word.size()));
    Json targets = Json::array();
    for (const std::string& label : labels) targets.push_back({{"label", label}});
    return {{"targets", std::move(targets)}};
  }

  /// Editors turn to the thread of a "stopped" event, and to no other.
  void pick() {
    queued_.emplace_back("stopped", Json{{"reason", "goto"},
                                         {"description", "Picked"},
                                         {"threadId", threads_.show_focus()},
                                         {"allThreadsStopped", true}});
  }

  void translate(const ShownEvent& shown) {
    const auto* stop = shown.event.as<api::Stopped>();
    const auto* exit = shown.event.as<api::Exited>();
    if (shown.event.is<api::Resumed, api::Held, api::LaunchEnded, api::Exited>()) leave_stop();
    if (exit != nullptr || stop != nullptr) wire_.flush_output();
    if (const auto* changed = shown.event.as<api::BreakpointChanged>()) {
      if (const auto now = breakpoints_.describe(changed->number))
        wire_.send_event("breakpoint", {{"reason", "changed"}, {"breakpoint", *now}});
    }
    const bool editor_shows_it = stop != nullptr && !stop_body(*stop).contains("text");
    if (!shown.text.empty() && !editor_shows_it) {
      wire_.send_event("output", {{"category", "console"}, {"output", commands::without_styles(shown.text)}});
    }
    if (stop != nullptr && !stop->silent) {
      for (Json& link : finding_links(*stop, places_)) wire_.send_event("output", std::move(link));
    }
    if (exit == nullptr) return;
    wire_.send_event("exited", {{"exitCode", exit->status.value_or(0)}});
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
    if (!configured_ || threads_.stopped() || debuggee().stop() == nullptr) return false;
    Json body = stop_body(*debuggee().stop());
    try {
      if (std::exchange(stops_on_entry_, false)) launch_.ask(api::Settings{.break_on_launch = false});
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
  Launch launch_;
  Places places_;
  Threads threads_{launch_, places_};
  Breakpoints breakpoints_{launch_, places_, threads_};
  Variables variables_{launch_, threads_};
  std::vector<std::pair<std::string, Json>> queued_;
  int64_t stopped_thread_ = Threads::kRunningGpu;

  const std::map<std::string, Handler> handlers_{
      {"configurationDone", to(*this, &Session::start)},
      {"setBreakpoints", to(breakpoints_, &Breakpoints::set_in_source)},
      {"setFunctionBreakpoints", to(breakpoints_, &Breakpoints::set_on_functions)},
      {"setInstructionBreakpoints", to(breakpoints_, &Breakpoints::set_on_instructions)},
      {"setDataBreakpoints", to(breakpoints_, &Breakpoints::set_on_data)},
      {"setExceptionBreakpoints", to(breakpoints_, &Breakpoints::set_catches)},
      {"dataBreakpointInfo", to(variables_, &Variables::data_breakpoint_info)},
      {"continue", [this](const Json&) { return execute(Action::kContinue); }},
      {"reverseContinue", [this](const Json&) { return execute(Action::kReverseContinue); }},
      {"pause", [this](const Json&) { return execute(Action::kInterrupt); }},
      {"next", motion(Action::kNext, Action::kNexti)},
      {"stepIn", motion(Action::kStep, Action::kStepi)},
      {"stepOut", motion(Action::kFinish, Action::kFinish)},
      {"stepBack", motion(Action::kReverseNext, Action::kReverseStepi)},
      {"exceptionInfo", [this](const Json&) { return exception_info(debuggee().stop()); }},
      {"threads", to(threads_, &Threads::list)},
      {"stackTrace", to(threads_, &Threads::stack_trace)},
      {"scopes", to(variables_, &Variables::scopes)},
      {"variables", to(variables_, &Variables::children)},
      {"setVariable", to(variables_, &Variables::set_variable)},
      {"setExpression", to(variables_, &Variables::set_expression)},
      {"evaluate", to(*this, &Session::evaluate)},
      {"completions", to(*this, &Session::complete)},
      {"source", to(places_, &Places::source)},
      {"disassemble", [this](const Json& arguments) { return places_.disassemble(arguments, threads_.last_seen()); }},
      {"readMemory", [this](const Json& arguments) { return read_memory(launch_, threads_.last_seen(), arguments); }},
      {"writeMemory", [this](const Json& arguments) { return write_memory(launch_, threads_.last_seen(), arguments); }},
  };
};

class Adapter {
 public:
  void run() {
    try {
      while (!over_ && take_input()) {
        for (std::optional<Json> message; !over_ && (message = wire_.next_message());) answer(*message);
        if (postponed_ && !over_) answer(Json(*postponed_));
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
    constexpr int kMillisecondsBetweenTries = 100;
    if (pollfd wait{wire_.input(), POLLIN}; postponed_ && poll(&wait, 1, kMillisecondsBetweenTries) <= 0) return true;
    const bool readable = !session_ || session_->debuggee().wait(wire_.input()) == Debuggee::Wakeup::kInput;
    return !readable || wire_.receive();
  }

  void finish() {
    if (!std::exchange(over_, true) && session_) session_->debuggee().finish();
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
    const bool was_postponed = postponed_ && *postponed_ == request;
    if (was_postponed) postponed_.reset();
    try {
      const Json arguments = request.value("arguments", Json());
      response.update(
          {{"body", serve(request["command"], arguments.is_null() ? Json::object() : arguments)}, {"success", true}});
    } catch (const NotStartedYet& reason) {
      postponed_.emplace(request);
      if (was_postponed) return;
      return wire_.send_event(
          "output", {{"category", "console"}, {"output", fmt::format("{} Waiting for one.\n", reason.what())}});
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
      if (session_ || postponed_) throw Error("This adapter is debugging something already.");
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
  std::optional<Json> postponed_;  ///< an `attach` that waits for its program
  bool over_ = false;
};

}  // namespace

void serve() {
  static Adapter& adapter = *new Adapter;  // never destroyed, since its threads go on
  adapter.run();
}

}  // namespace warpstop::cli::dap
