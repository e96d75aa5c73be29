// How the CLI runs its user's lines: loops end at Ctrl-C, and `shell`, `set logging` and `set args` act on this host.

#include <chrono>
#include <csignal>

#include "support/exceptions.h"
#include "tools/cli/connections/debuggee.h"
#include "tools/cli/launchers/child.h"
#include "tools/cli/output/transcript.h"

namespace warpstop::cli {

/// For one line of the user's.
class Debuggee::UserConsole final : public commands::Console {
 public:
  UserConsole(Debuggee& debuggee, bool in_background)
      : Console(debuggee.call), debuggee_(debuggee), in_background_(in_background) {}

  Result take(const commands::ScriptLine& line) {
    debuggee_.ctrl_c_in_line_ = false;
    debuggee_.quitting_.reset();  // an editor's session goes on after it
    const OnLeaving over([this] { debuggee_.in_script_ = false; });
    Result result{debuggee_.dialogue_.take(line, *this), std::move(own_data_)};
    if (result.failure && debuggee_.in_script_ && debuggee_.ctrl_c_in_line_) {
      result.failure = failure(api::ErrorKind::kInterrupted, "Quit").failure;
    }
    transcript().write(result.failure ? fmt::format("{}{}\n", result.text, result.failure->what()) : result.text);
    return result;
  }

  api::Output perform(const commands::Statement& given) override {
    commands::Statement statement = given;
    statement.background |= in_background_ && !statement.nested;
    Result result = dispatch(statement);
    if (result.quits()) debuggee_.quitting_ = result;
    if (statement.nested && debuggee_.quitting_) return *debuggee_.quitting_;  // perhaps a breakpoint's
    const auto* breakpoint = result.as<api::Breakpoint>();
    debuggee_.batch_status_.has_catchpoints |= breakpoint != nullptr && breakpoint->kind;
    if (!statement.nested || !result.ok()) own_data_ = std::move(result.own_data);
    return static_cast<api::Output&&>(result);
  }

  std::map<unsigned, api::Reply> ask(const api::Request& request, const commands::RankChoice& ranks) override {
    return debuggee_.ask_ranks(request, ranks);
  }
  void tell_all(const api::Request& request) override {
    if (!debuggee_.tell_ranks(request)) Console::tell_all(request);
  }
  std::set<unsigned> ranks_named(std::string_view list) override { return debuggee_.ranks_named(list); }

  void show(const api::Output& output) override {
    if (!debuggee_.prints_nested_output_) return Console::show(output);
    if (!output.text.empty()) debuggee_.printer_.event(output);
  }

  bool interrupted() override {
    debuggee_.in_script_ = true;
    if (sigset_t pending; sigpending(&pending) == 0 && sigismember(&pending, SIGINT) == 1) debuggee_.wait();
    // A client with no Ctrl-C ends a script by its next request. One that only asks ahead must not end a short one.
    pollfd input{debuggee_.urgent_input_, POLLIN};
    const bool gives_way = Clock::now() - began_ > std::chrono::seconds(1) && poll(&input, 1, 0) > 0;
    return debuggee_.ctrl_c_in_line_ || gives_way;
  }

  /// The user can end a loop here, so there is no limit.
  void count_round() override {}

 private:
  using Clock = std::chrono::steady_clock;

  Result dispatch(commands::Statement statement) {
    const std::string name(statement.command->name);
    try {
      if (const api::Text text = perform_here(name, statement.arguments)) return {{{}, name, *text}};
      StartSettings* start = debuggee_.start_settings();
      if (name == "run" && start != nullptr && !statement.arguments.empty())
        start->set_arguments(std::exchange(statement.arguments, {}));
    } catch (const Error& error) {
      return {{{.failure = api::Failure::from(error)}, name}};
    }
    return debuggee_.perform(statement);
  }

  /// Gives the command's text, or none if it is not the client's to run.
  api::Text perform_here(std::string_view name, const std::string& arguments) {
    if (name == "set logging") return transcript().configure(arguments);
    if (name == "show logging") return transcript().describe();
    StartSettings* start = debuggee_.start_settings();
    if (name == "show args" && start != nullptr) return start->describe_arguments();
    if (name == "set args" && start != nullptr) {
      start->set_arguments(arguments);
    } else if (name == "set environment" && start != nullptr) {
      start->set_variable(arguments);
    } else if (name == "shell") {
      run_shell(arguments);
    } else {
      return std::nullopt;
    }
    return "";
  }

  void run_shell(const std::string& line) {
    const char* chosen = std::getenv("SHELL");
    std::vector<std::string> words{chosen != nullptr && *chosen != 0 ? chosen : "/bin/sh"};
    if (!line.empty()) words.insert(words.end(), {"-c", line});
    Child shell(std::move(words), {}, Child::CtrlC::kReaches);
    std::optional<Child::Ending> ending;
    while (!(ending = shell.ending())) debuggee_.wait();
    tell_all(api::Evaluate{.expression = fmt::format("$_shell_exitcode = {}", ending->status),
                           .assignment = api::Assignment::kRequired});
  }

  Debuggee& debuggee_;
  const bool in_background_;
  const Clock::time_point began_ = Clock::now();
  decltype(Result::own_data) own_data_;
};

Result Debuggee::execute(const commands::ScriptLine& line, bool in_background) {
  return UserConsole(*this, in_background).take(line);
}

}  // namespace warpstop::cli
