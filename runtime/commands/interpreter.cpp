#include "runtime/commands/interpreter.h"

#include <algorithm>

#include "runtime/api/printf_format.h"
#include "runtime/commands/definitions.h"
#include "support/exceptions.h"
#include "support/files.h"
#include "support/text.h"
#include "support/words.h"

namespace warpstop::commands {
namespace {

/// A nested statement has failed or quit. Its output is the whole line's result.
class ScriptEnded : public std::exception {};

std::string_view after_first_word(std::string_view line) { return trim(line.substr(leading_word(line).size())); }

/// Errors in a line's own text are of another kind than those of running it.
template <typename Read>
auto as_syntax(const Read& read) {
  try {
    return read();
  } catch (const Error& error) {
    throw api::Failure(*syntax_error("", error).failure);
  }
}

Statement statement_in(std::string_view text, std::string_view after) {
  if (after.empty() && text.starts_with('!'))
    return {command_table().find("shell").command, std::string(trim(text.substr(1)))};
  if (after.empty() && (text == "end" || text == "else")) throw Error("This \"{}\" belongs to no block.", text);
  auto [command, arguments] = command_table().find(text, after);
  const bool background = command->flow == Flow::kRuns && arguments.ends_with('&');
  arguments.remove_suffix(background ? 1 : 0);
  return {command, std::string(trim(arguments)), background};
}

api::Output plain_output(std::string_view command, const std::string& text) {
  return {{api::PlainText{text}}, std::string(command), text};
}

}  // namespace

auto Interpreter::descend() {
  if (depth_ == kDeepestNesting) {
    throw Error("Max user call depth exceeded: calls and blocks can be nested at most {} deep.", kDeepestNesting);
  }
  ++depth_;
  return OnLeaving([this] { --depth_; });
}

template <typename Request>
std::map<unsigned, typename Request::Result> Interpreter::ask(const Request& request, const RankChoice& ranks) {
  const std::map<unsigned, api::Reply> replies = console_.ask(request, ranks);
  std::map<unsigned, typename Request::Result> results;
  for (const auto& [rank, reply] : replies) {
    if (reply.failure) {
      const std::string label = replies.size() > 1 ? fmt::format("In rank {}:\n", rank) : "";
      throw api::Failure(reply.failure->kind, "{}{}", label, reply.failure->what());
    }
    const auto* result = reply.template as<typename Request::Result>();
    if (result == nullptr) throw Error("The debugger's answer to \"{}\" is of the wrong type.", Request::kName);
    results.emplace(rank, *result);
  }
  return results;
}

api::Output Interpreter::run(const Clause& clause) {
  api::Output result = guarded([&] { run_clause(clause, std::nullopt, {}); });
  if (result.origin == clause.line.origin) result.origin.reset();
  if (!result.ok()) state_.repeat.reset();
  return result;
}

api::Output Interpreter::run_list(const std::vector<std::string>& lines) {
  return guarded([&] {
    Clauses clauses = clauses_in(lines);
    std::erase_if(clauses, [](const Clause& clause) { return clause.line.text == "silent"; });
    run_all(clauses, std::nullopt, {});
  });
}

api::Output Interpreter::guarded(const std::function<void()>& work) {
  try {
    work();
  } catch (const ScriptEnded&) {
  } catch (const std::exception& error) {
    result_.failure = api::Failure::from(error);
  }
  if (!result_.ok()) result_.origin = api::unless_empty(origin_);
  result_.text.insert(0, console_.take_gathered());
  return std::move(result_);
}

RankChoice Interpreter::run_all(const Clauses& clauses, RankChoice ranks, const Context& context) {
  const auto level = descend();
  for (const Clause& clause : clauses) {
    if (ranks && ranks->empty()) break;
    ranks = run_clause(clause, ranks, context);
  }
  return ranks;
}

RankChoice Interpreter::run_clause(const Clause& clause, const RankChoice& ranks, const Context& context) {
  if (!clause.line.origin.empty()) origin_ = clause.line.origin;
  if (depth_ > 0) check_interrupt();
  ScriptLine line = clause.line;
  if (context.arguments != nullptr) line.text = with_arguments(line.text, *context.arguments);
  if (clause.kind == Clause::Kind::kLine) return run_line(line, ranks, context);
  std::string_view text = line.text;
  const api::Text named = take_ranks(text);
  if (!named) return run_block(clause, text, ranks, context);
  run_block(clause, text, console_.ranks_named(*named), {context.arguments});
  return ranks;
}

RankChoice Interpreter::run_block(const Clause& clause, std::string_view line, const RankChoice& ranks,
                                  const Context& context) {
  const std::string_view arguments = after_first_word(line);
  if (depth_ == 0) result_.command = command_table().find(leading_word(line)).command->name;
  if (clause.kind == Clause::Kind::kIf) {
    Parted parted = test(arguments, ranks);
    std::set<unsigned> going_on = run_all(clause.body, std::move(parted.holds), context).value();
    going_on.merge(run_all(clause.otherwise, std::move(parted.fails), context).value());
    return ranks ? RankChoice(going_on) : ranks;  // without them it is in no loop, which none could have left
  }
  if (clause.kind == Clause::Kind::kWhile) {
    run_loop(clause, arguments, ranks, context);
  } else if (clause.kind == Clause::Kind::kCommands) {
    set_commands(clause, std::string(arguments), ranks, context);
  } else {
    define(clause, std::string(arguments));
  }
  return ranks;
}

void Interpreter::run_loop(const Clause& loop, std::string_view condition, RankChoice ranks, Context context) {
  const std::string origin = origin_;
  while (!ranks || !ranks->empty()) {
    origin_ = origin;
    check_interrupt();
    console_.count_round();
    std::set<unsigned> continuing;
    context.continuing = &continuing;
    ranks = run_all(loop.body, test(condition, ranks).holds, context);
    ranks.value().merge(continuing);
  }
}

Interpreter::Parted Interpreter::test(std::string_view condition, const RankChoice& ranks) {
  Parted parted;
  for (const auto& [rank, truth] : ask(api::TestExpression{.expression = std::string(condition)}, ranks)) {
    (truth.holds ? parted.holds : parted.fails).insert(rank);
  }
  return parted;
}

void Interpreter::set_commands(const Clause& block, std::string numbers, const RankChoice& ranks,
                               const Context& context) {
  std::vector<std::string> lines = lines_of(block.body);
  // The call will be over when they run, so its arguments are put in now.
  for (std::string& line : lines) line = context.arguments != nullptr ? with_arguments(line, *context.arguments) : line;
  as_syntax([&] { check_breakpoint_commands(clauses_in(lines), *state_.defined); });
  if (numbers.empty() && state_.last_of_rbreak != 0 && state_.last_of_rbreak == last_breakpoint(ranks)) {
    numbers = fmt::format("{}-{}", state_.first_of_rbreak, state_.last_of_rbreak);
  }
  numbers = with_numbers(numbers, kEveryArgument, ranks);
  for (const std::string& line : lines) numbers += '\n' + line;
  perform({.command = command_table().find("commands").command, .arguments = std::move(numbers), .among = ranks});
}

void Interpreter::define(const Clause& block, const std::string& name) {
  as_syntax([&] { check_definable(name); });
  const auto known = state_.defined->find(name);
  api::DefineCommand command = known != state_.defined->end() ? known->second : api::DefineCommand{name};
  if (block.kind == Clause::Kind::kDefine) {
    command.lines = lines_of(block.body);
  } else {
    if (known == state_.defined->end()) throw Error("\"{}\" must be defined before it is documented.", name);
    command.help.clear();
    for (const Clause& line : block.body) command.help += line.line.text + '\n';
  }
  console_.tell_all(command);
  (*state_.defined)[name] = std::move(command);
  parsed_.erase(name);
}

RankChoice Interpreter::run_line(const ScriptLine& line, const RankChoice& ranks, const Context& context) {
  std::string_view text = trim(line.text);
  if (const std::string reason = why_not_a_line(text); !reason.empty()) {
    throw api::Failure(api::ErrorKind::kSyntax, "{}", reason);
  }
  const bool is_whole = line.command.empty();
  if (is_whole && (text.empty() || text.starts_with('#'))) return ranks;
  const api::Text named = is_whole ? take_ranks(text) : std::nullopt;
  if (const api::DefineCommand* own = is_whole ? find_definition(*state_.defined, text) : nullptr) {
    if (depth_ == 0) std::tie(result_.command, state_.repeat) = std::pair("user-defined", line);
    call(*own, after_first_word(text), named ? console_.ranks_named(*named) : ranks);
    return ranks;
  }

  Statement statement = as_syntax([&] { return statement_in(text, line.command); });
  const Command& command = *statement.command;
  if (command.name == "loop_break" || command.name == "loop_continue") {
    if (context.continuing == nullptr || named)
      throw Error("\"{}\" can be used only inside a \"while\".", command.name);
    if (command.name == "loop_continue") context.continuing->insert(ranks.value().begin(), ranks.value().end());
    return std::set<unsigned>();
  }
  if (depth_ == 0) result_.command = command.name;
  if (depth_ == 0 && command.repeat == Repeat::kSame) state_.repeat = line;
  if (depth_ == 0 && command.repeat == Repeat::kWithoutArguments) {
    state_.repeat = ScriptLine{(named ? fmt::format("rank {} ", *named) : "") + std::string(command.name)};
  }
  std::tie(statement.ranks, statement.among) = std::tie(named, ranks);
  run_statement(std::move(statement), context);
  return ranks;
}

void Interpreter::run_statement(Statement statement, const Context& context) {
  const std::string_view name = statement.command->name;
  const auto ranks = [&] { return statement.ranks ? console_.ranks_named(*statement.ranks) : statement.among; };
  if (name == "source") return source(statement.arguments, ranks());
  if (name == "eval") return evaluate_line(statement.arguments, ranks(), context);
  if (name == "rbreak") return break_on_matches(statement, ranks());
  if (name == "show user") return deliver(plain_output(name, definitions_text(*state_.defined, statement.arguments)));
  if (const api::Text help =
          name == "help" ? help_on_definitions(*state_.defined, statement.arguments) : std::nullopt) {
    return deliver(plain_output(name, *help));
  }
  if (statement.command->flow == Flow::kTakesLines) throw Error("\"{}\" must begin a line of its own.", name);
  std::string& arguments = statement.arguments;
  // A plain number needs no debugger, which may have gone with its program.
  if (name == "quit" && arguments.find_first_not_of("0123456789") != arguments.npos) {
    arguments = number_text(fmt::format("({}) & 0xff", arguments), ranks());
  }
  if (statement.command->numbers > 0 && arguments.find('$') != arguments.npos)
    arguments = with_numbers(arguments, statement.command->numbers, ranks());
  perform(std::move(statement));
}

void Interpreter::call(const api::DefineCommand& command, std::string_view arguments, const RankChoice& ranks) {
  console_.count_round();
  std::shared_ptr<const Clauses>& known = parsed_[command.name];
  if (!known) known = std::make_shared<const Clauses>(clauses_in(command.lines));
  const std::shared_ptr<const Clauses> body = known;  // it may be defined anew while it runs
  const std::vector<std::string> words = split_user_arguments(arguments);
  run_all(*body, ranks, {&words});
}

void Interpreter::source(std::string_view file, const RankChoice& ranks) {
  if (file.empty()) throw Error("\"source\" needs the name of a file of commands.");
  if (sources_ == kDeepestSource) throw Error("Files can source each other at most {} deep.", kDeepestSource);
  std::string path = file.starts_with('"') || file.starts_with('\'') ? take_path(file) : std::string(file);
  if (path.ends_with(".py")) throw Error("There is no Python in the debugger. Import the module \"warpstop\" instead.");
  if (path.starts_with('~')) path = absolute_path(path);
  console_.count_round();
  const auto level = descend();
  ++sources_;
  const OnLeaving done([this] { --sources_; });
  ClauseReader reader;
  for (ScriptLine& line : console_.read_file(path)) {
    if (reader.open_block().empty()) origin_ = line.origin;
    if (const auto clause = as_syntax([&] { return reader.add(std::move(line)); })) run_clause(*clause, ranks, {});
  }
  if (!reader.open_block().empty()) throw api::Failure(api::ErrorKind::kSyntax, "{}", kListHasNoEnd);
}

void Interpreter::evaluate_line(const std::string& format, const RankChoice& ranks, const Context& context) {
  // The debugged process makes the text, and the client runs it. So that the program's memory cannot choose the
  // command, its first word must be the user's own.
  const api::PrintfFormat parsed = as_syntax([&] { return api::parse_printf(format); });
  const std::string& start = parsed.literals.front();
  const std::string_view word = leading_word(trim(start));
  if (!parsed.conversions.empty() && trim(start) == word && start.ends_with(word)) {
    throw Error("The format of \"eval\" must begin with the name of a command.");
  }
  std::map<std::string, std::set<unsigned>> by_line;
  for (const auto& [rank, made] : ask(api::FormatText{.arguments = format}, ranks)) by_line[made.text].insert(rank);
  for (const auto& [line, own] : by_line) {
    if (parsed.conversions.empty() ? line != start : !line.starts_with(start)) {
      throw Error("The debugger's text does not fit the format of \"eval\".");
    }
    run_all({Clause{.line = {line}}}, by_line.size() == 1 ? ranks : RankChoice(own), {context.arguments});
  }
}

/// As in gdb, each function gets a breakpoint. While none fits, one breakpoint waits for all that will.
void Interpreter::break_on_matches(const Statement& statement, const RankChoice& ranks) {
  constexpr size_t kMostFunctions = 1000;
  std::set<std::string> names;
  for (const auto& [rank, found] : ask(api::FindFunctions{statement.arguments}, ranks)) {
    names.insert(found.words.begin(), found.words.end());
  }
  if (names.empty()) return perform(statement);
  if (names.size() > kMostFunctions)
    throw Error("{} functions fit, and the limit is {}.", names.size(), kMostFunctions);
  const auto level = descend();
  for (const std::string& name : names) {
    perform({.command = command_table().find("break").command, .arguments = name, .among = ranks});
  }
  state_.last_of_rbreak = last_breakpoint(ranks);
  state_.first_of_rbreak = state_.last_of_rbreak + 1 - static_cast<uint32_t>(names.size());
}

uint32_t Interpreter::last_breakpoint(const RankChoice& ranks) {
  uint32_t last = 0;
  for (const auto& [rank, numbered] : ask(api::LastNumber(), ranks)) last = std::max(last, numbered.number);
  return last;
}

std::string Interpreter::number_text(std::string_view expression, const RankChoice& ranks) {
  std::set<std::string> texts;
  // Not %d, which would take 2.5 for 2.
  const api::FormatText request{.arguments = fmt::format("\"%.17g\", {}", expression)};
  for (const auto& [rank, made] : ask(request, ranks)) texts.insert(made.text);
  if (texts.size() != 1)
    throw Error("{} differs between the ranks. Choose one, or use \"eval\".", printable(expression));
  return *texts.begin();
}

std::string Interpreter::with_numbers(std::string_view arguments, size_t count, const RankChoice& ranks) {
  std::string_view others = arguments;
  for (; count > 0 && !others.empty(); --count) take_word(others);
  std::string_view numbers = arguments.substr(0, arguments.size() - others.size());
  std::string replaced;
  for (size_t at = numbers.find('$'); at != numbers.npos; at = numbers.find('$')) {
    const std::string_view name = numbers.substr(at, numbers.find_first_of(" \t,()-", at) - at);
    replaced.append(numbers.substr(0, at)).append(number_text(name, ranks));
    numbers.remove_prefix(at + name.size());
  }
  return replaced.append(numbers).append(others);
}

void Interpreter::perform(Statement statement) {
  statement.nested = depth_ > 0;
  deliver(console_.perform(statement));
}

void Interpreter::deliver(api::Output output) {
  if (depth_ > 0 && output.ok() && !output.quits()) return console_.show(output);
  result_ = std::move(output);
  if (depth_ > 0) throw ScriptEnded();
}

void Interpreter::check_interrupt() {
  if (console_.interrupted()) throw api::Failure(api::ErrorKind::kInterrupted, "Quit");
}

}  // namespace warpstop::commands
