#include "runtime/commands/dialogue.h"

#include <set>

#include "support/words.h"

namespace warpstop::commands {
namespace {

class BreakpointConsole final : public Console {
 public:
  BreakpointConsole(const api::Call& call, const std::function<void(const api::Output&)>& show)
      : Console(call), show_(show) {}

  void show(const api::Output& output) override { show_(output); }

 private:
  const std::function<void(const api::Output&)>& show_;
};

}  // namespace

api::Output run_breakpoint_commands(const std::vector<std::string>& lines, api::Definitions& defined,
                                    const api::Call& call, const std::function<void(const api::Output&)>& show) {
  DialogueState state{{std::shared_ptr<void>(), &defined}};  // which the debugger owns
  BreakpointConsole console(call, show);
  return Interpreter(state, console).run_list(lines);
}

bool interrupts(std::string_view line) {
  const auto match = trim(line).starts_with("int") ? command_table().try_find(line) : std::nullopt;
  return match && match->command->name == "interrupt";
}

std::vector<std::string> Dialogue::complete(std::string_view line, const api::Call& call,
                                            const api::Scope& scope) const {
  if (line.size() > kLongestLine) return {};
  std::set<std::string> lines;
  const auto offer = [&](std::string_view word, const std::vector<std::string>& candidates) {
    for (const std::string& each : candidates) {
      if (each.starts_with(word)) lines.insert(std::string(line.substr(0, line.size() - word.size())) + each);
    }
  };
  const size_t start = line.find_last_of(" \t") + 1;
  offer(line.substr(start), command_table().words_after(line.substr(0, start)));
  for (const auto& [name, command] : *state_.defined) offer(line, {name});
  const auto match = command_table().try_find(line);
  if (!match || (match->arguments.empty() && start < line.size())) return {lines.begin(), lines.end()};

  const Command& command = *match->command;
  const std::string_view typed = match->arguments.empty() ? "" : line.substr(match->arguments.data() - line.data());
  offer(last_word(typed), command.keywords);
  if (command.name == "help") {
    offer(last_word(typed), command_table().words_after(typed.substr(0, typed.find_last_of(" \t") + 1)));
  } else if (command.completes) {
    const api::Reply reply = call(api::CompleteWord{scope, *command.completes, std::string(typed)});
    if (const auto* found = reply.as<api::Words>()) offer(last_word(typed), found->words);
  }
  return {lines.begin(), lines.end()};
}

api::Output Dialogue::take(const ScriptLine& line, Console& console) {
  const std::optional<ScriptLine> repeat = std::exchange(state_.repeat, std::nullopt);
  const bool is_enter = !in_block() && line.command.empty() && trim(line.text).empty();
  std::optional<Clause> clause;
  try {
    clause = reader_.add(is_enter ? repeat.value_or(line) : line);
  } catch (const std::exception& error) {
    return syntax_error("", error);
  }
  if (!clause) return {{}, std::string(reader_.open_block()), "", true};
  return Interpreter(state_, console).run(*clause);
}

api::Output Dialogue::take(const ScriptLine& line, const api::Call& call) {
  Console console(call);
  return take(line, console);
}

}  // namespace warpstop::commands
