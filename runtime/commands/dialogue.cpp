#include "runtime/commands/dialogue.h"

#include <set>

#include "runtime/commands/render/render.h"
#include "support/words.h"

namespace warpstop::commands {
namespace {

api::Output syntax_error(std::string_view command, const std::exception& error) {
  api::Output output{{.failure = api::Failure::from(error)}, std::string(command)};
  if (output.failure->kind == api::ErrorKind::kInvalid) output.failure->kind = api::ErrorKind::kSyntax;
  return output;
}

/// Takes `rank RANKS` off a line on which a command follows.
api::Text take_ranks(std::string_view& line) {
  auto match = command_table().try_find(line);
  if (!match || match->command->name != "rank") return std::nullopt;
  const std::string ranks(take_word(match->arguments));
  if (match->arguments.empty()) return std::nullopt;
  line = match->arguments;
  return ranks;
}

}  // namespace

api::Request request_of(const Statement& statement) try {
  const Command& command = *statement.command;
  if (command.request && !statement.arguments.empty()) throw Error("\"{}\" takes no argument.", command.name);
  api::Request request = command.request ? *command.request : command.parse(statement.arguments);
  if (auto* execute = std::get_if<api::Execute>(&request)) execute->background = statement.background;
  return request;
} catch (const Error& error) {
  throw api::Failure(*syntax_error("", error).failure);
}

api::Output perform(const Statement& statement, const api::Call& call) {
  const Command& command = *statement.command;
  api::Output output{{}, std::string(command.name)};
  try {
    if (const Command& answering = statement.ranks ? *command_table().find("rank").command : command;
        answering.answer) {
      output.data = answering.answer(statement.arguments);
      if (const auto* help = output.as<api::Help>()) output.text = text_of(*help);
    } else {
      const api::Request request = request_of(statement);
      static_cast<api::Reply&>(output) = call(request);
      output.text = render(request, output.data);
    }
  } catch (const std::exception& error) {
    return syntax_error(command.name, error);
  }
  return output;
}

api::Output perform_line(const std::string& line, const api::Call& call) { return Dialogue().take({line}, call); }

bool interrupts(std::string_view line) {
  const auto match = trim(line).starts_with("int") ? command_table().try_find(line) : std::nullopt;
  return match && match->command->name == "interrupt";
}

std::vector<std::string> complete(std::string_view line, const api::Call& call, const api::Scope& scope) {
  if (line.size() > kLongestLine) return {};
  std::set<std::string> lines;
  const auto offer = [&](std::string_view word, const std::vector<std::string>& candidates) {
    for (const std::string& each : candidates) {
      if (each.starts_with(word)) lines.insert(std::string(line.substr(0, line.size() - word.size())) + each);
    }
  };
  const size_t start = line.find_last_of(" \t") + 1;
  offer(line.substr(start), command_table().words_after(line.substr(0, start)));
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

api::Output Dialogue::take(const ScriptLine& line, const Perform& perform) {
  std::optional<Statement> statement;
  try {
    statement = read(line);
  } catch (const std::exception& error) {
    return syntax_error("", error);
  }
  if (!statement) return {{}, block_ ? "commands" : "", "", block_.has_value()};
  api::Output output = perform(*statement);
  if (statement->command->repeat == Repeat::kWithoutArguments) statement->arguments.clear();
  if (output.ok() && statement->command->repeat != Repeat::kNo) repeat_ = std::move(statement);
  return output;
}

api::Output Dialogue::take(const ScriptLine& line, const api::Call& call) {
  return take(line, [&](const Statement& statement) { return perform(statement, call); });
}

std::optional<Statement> Dialogue::read(const ScriptLine& line) {
  std::string_view text = trim(without_byte_order_mark(line.text));
  std::optional<Statement> repeat = std::exchange(repeat_, std::nullopt);
  api::Text ranks;
  if (line.command.empty()) {
    if (block_) return block_->add(text) ? std::nullopt : std::optional(end_block());
    if (text.empty()) return repeat;
    block_ranks_ = ranks = take_ranks(text);
    block_ = Block::opened_by(text);
    if (block_) return std::nullopt;
  }
  if (const std::string reason = why_not_a_line(text); !reason.empty()) throw Error("{}", reason);
  if (line.command.empty() && text.starts_with('#')) return std::nullopt;
  auto [command, arguments] = command_table().find(text, line.command);
  const bool background = command->flow == Flow::kRuns && arguments.ends_with('&');
  arguments.remove_suffix(background ? 1 : 0);
  return Statement{command, std::string(trim(arguments)), background, std::move(ranks)};
}

Statement Dialogue::end_block() {
  const Block block = *std::exchange(block_, std::nullopt);
  if (!block.refusal().empty()) throw Error("{}", block.refusal());
  const auto [command, first] = command_table().find(block.lines().front());
  Statement statement{command, std::string(first), false, block_ranks_};
  for (size_t index = 1; index < block.lines().size(); ++index) statement.arguments += '\n' + block.lines()[index];
  return statement;
}

}  // namespace warpstop::commands
