#include "runtime/commands/parse/table.h"

#include <algorithm>
#include <cctype>
#include <set>

#include "support/error.h"
#include "support/text.h"
#include "support/words.h"

namespace warpstop::commands {
namespace {

/// A name or an alias, of which some words have been matched.
struct Spelling {
  const Command* command;
  std::string_view rest;
  bool is_alias;

  std::string_view next_word() const { return rest.substr(0, rest.find(' ')); }
};
using Spellings = std::vector<Spelling>;

Spellings all_spellings(const std::vector<Command>& commands) {
  Spellings spellings;
  for (const Command& command : commands) {
    spellings.push_back({&command, command.name, false});
    for (const std::string_view alias : command.aliases) spellings.push_back({&command, alias, true});
  }
  return spellings;
}

std::vector<std::string> next_words(const Spellings& spellings, std::string_view prefix = "") {
  std::set<std::string> words;
  for (const Spelling& spelling : spellings) {
    if (!spelling.is_alias && !spelling.rest.empty() && spelling.rest.starts_with(prefix)) {
      words.emplace(spelling.next_word());
    }
  }
  return {words.begin(), words.end()};
}

/// The spellings that go on with exactly this word, moved past it.
Spellings after_word(const Spellings& spellings, std::string_view word) {
  Spellings kept;
  for (const Spelling& spelling : spellings) {
    if (spelling.rest.empty() || spelling.next_word() != word) continue;
    kept.push_back({spelling.command, trim(spelling.rest.substr(word.size())), spelling.is_alias});
  }
  return kept;
}

/// The full words that a typed word can stand for.
std::vector<std::string> meanings(const Spellings& spellings, std::string_view word) {
  if (word.empty()) return {};
  if (!after_word(spellings, word).empty()) return {std::string(word)};
  // As in gdb, `i` is `info` though other commands start with it.
  if (word == "i" && !after_word(spellings, "info").empty()) return {"info"};
  std::vector<std::string> words = next_words(spellings, word);
  // `pri` is `print`, though `printf` starts with that. They are sorted, so the last tells for all.
  if (words.size() > 1 && words.back().starts_with(words.front())) words.resize(1);
  return words;
}

const Command* complete_command(const Spellings& spellings) {
  const auto found = std::ranges::find_if(spellings, [](const Spelling& spelling) { return spelling.rest.empty(); });
  return found == spellings.end() ? nullptr : found->command;
}

[[noreturn]] void reject_word(const Spellings& spellings, const std::string& start, std::string_view line) {
  const std::string_view word = leading_word(line).empty() ? take_word(line) : leading_word(line);
  const std::vector<std::string> known = next_words(spellings);
  if (word.empty()) throw Error("\"{}\" must be followed by one of: {}.", trim(start), comma_list(known));
  const std::string shown = printable(word.substr(0, 60));
  if (const auto several = meanings(spellings, word); several.size() > 1) {
    throw Error("Ambiguous {}command \"{}\": {}.", start, shown, comma_list(several));
  }
  const std::string offer = did_you_mean(near_names(word, known));
  throw Error("Undefined {}command: \"{}\".{}", start, shown,
              offer.empty() ? fmt::format(" Try \"{}\".", trim("help " + start)) : offer);
}

/// Whether a word that could go on with a command's name is a variable, to judge by what follows: `set k += 1`.
bool is_assigned(std::string_view after) {
  if (after.starts_with('.') || after.starts_with('[') || after.starts_with("++")) return true;
  after = trim(after);
  const std::string_view sign = after.substr(0, after.find('='));
  if (sign.size() == after.size()) return false;
  return sign.empty() || sign == "<<" || sign == ">>" || (sign.size() == 1 && sign.find_first_of("+-*/%&|^") == 0);
}

}  // namespace

std::string_view leading_word(std::string_view line) {
  const auto in_word = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == '-' || c >= 0x80; };
  return line.substr(0, static_cast<size_t>(std::ranges::find_if_not(line, in_word) - line.begin()));
}

const Table& command_table() {
  // Never destroyed: the control thread may still serve a command while the program runs its exit handlers.
  static const Table& table = *[] {
    auto* all = new Table;
    for (const auto add :
         {add_breakpoint_commands, add_running_commands, add_thread_commands, add_source_commands, add_value_commands,
          add_history_commands, add_printing_commands, add_lookup_commands, add_script_commands, add_other_commands}) {
      add(*all);
    }
    return all;
  }();
  return table;
}

void Table::add(Command command) {
  command.topic = topic;
  for (const Spelling& known : all_spellings(commands_)) {
    const bool taken = known.rest == command.name || std::ranges::count(command.aliases, known.rest) != 0;
    if (taken) throw Error("internal error: two commands are spelt \"{}\"", known.rest);
  }
  commands_.push_back(std::move(command));
}

Table::Match Table::find(std::string_view line, std::string_view after) const {
  Spellings spellings = all_spellings(commands_);
  std::string start = after.empty() ? "" : fmt::format("{} ", after);
  while (!after.empty()) spellings = after_word(spellings, take_word(after));
  Match longest{complete_command(spellings), trim(line)};
  for (line = trim(line);;) {
    const std::string_view word = leading_word(line), rest = line.substr(word.size());
    const std::vector<std::string> words = meanings(spellings, word);
    if (longest.command != nullptr && (words.size() != 1 || is_assigned(rest))) break;
    if (words.size() != 1) reject_word(spellings, start, line);
    spellings = after_word(spellings, words[0]);
    start += words[0] + ' ';
    line = trim(rest);
    if (const Command* command = complete_command(spellings)) longest = {command, line};
  }
  return longest;
}

std::optional<Table::Match> Table::try_find(std::string_view line) const {
  try {
    return find(line);
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::vector<std::string> Table::words_after(std::string_view start) const {
  Spellings spellings = all_spellings(commands_);
  for (std::string_view word = take_word(start); !word.empty(); word = take_word(start)) {
    const std::vector<std::string> words = meanings(spellings, word);
    if (words.size() != 1) return {};
    spellings = after_word(spellings, words[0]);
  }
  return next_words(spellings);
}

}  // namespace warpstop::commands
