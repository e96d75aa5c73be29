#pragma once

#include "runtime/api/api.h"

namespace warpstop::commands {

/// What Enter does after a command.
enum class Repeat : uint8_t { kNo, kSame, kWithoutArguments };

enum class Flow : uint8_t {
  kPlain,
  kRuns,        ///< it sets the program going, and is done at the next stop, or at once if it ends in `&`
  kTakesLines,  ///< the lines up to `end` are added to its arguments, each after a newline
  kInClient,    ///< it acts on the client's host, so its `answer` is a refusal for those that do not run it themselves
};

constexpr const char* kNeedsRanks = "This needs several processes: use `warpstop attach all`.";

constexpr size_t kEveryArgument = SIZE_MAX;

struct Command {
  std::string_view name;                  ///< one or more words, each of which users may shorten: "info cuda threads"
  std::vector<std::string_view> aliases;  ///< exact spellings, which win over abbreviations: "bt", "info b"
  std::string_view usage;                 ///< what follows the name: "LOCATION [if EXPR]"
  std::string_view summary;               ///< one short sentence
  std::string_view help;                  ///< any more that there is to say, in lines of up to 100 columns
  Repeat repeat = Repeat::kNo;

  // It has one of these three. The arguments come trimmed; in `print/x a` they are "/x a".
  std::optional<api::Request> request;                  ///< if it takes no arguments
  std::function<api::Request(std::string_view)> parse;  ///< throws an Error if they are wrong
  std::function<api::Result(std::string_view)> answer;  ///< if it needs no debugger

  // What its last argument can be completed to.
  std::optional<api::Subject> completes;
  std::vector<std::string> keywords;

  size_t numbers = 0;  ///< in so many of its first arguments, a `$name` stands for the number that it holds
  Flow flow = Flow::kPlain;
  std::string_view topic;  ///< its chapter of `help`
};

/// Every command. Parsing, completion, `help` and docs/commands.md all come from here.
class Table {
 public:
  std::string_view topic;  ///< of the commands that are added next
  void add(Command command);
  const std::vector<Command>& commands() const { return commands_; }

  struct Match {
    const Command* command;
    std::string_view arguments;
  };

  /// The command with the most words that a line starts with: `set kernels x` is not `set` if both exist. `after` is
  /// the start of its name, if the line leaves that out.
  /// Throws an Error that offers near names, or lists the commands that an abbreviation could mean.
  Match find(std::string_view line, std::string_view after = {}) const;
  std::optional<Match> try_find(std::string_view line) const;

  /// The words that can follow the start of a name: after "info cuda", "blocks" and the like. After "", the first
  /// words.
  std::vector<std::string> words_after(std::string_view start) const;

 private:
  std::vector<Command> commands_;
};

/// A command's word ends where its arguments may begin with no space: `p/x`, `x/4w`, `p$R4`, `continue&`.
std::string_view leading_word(std::string_view line);

/// The table, built on first use from the functions below.
const Table& command_table();

void add_breakpoint_commands(Table& table);
void add_running_commands(Table& table);
void add_thread_commands(Table& table);
void add_source_commands(Table& table);
void add_value_commands(Table& table);
void add_printing_commands(Table& table);
void add_history_commands(Table& table);
void add_lookup_commands(Table& table);
void add_script_commands(Table& table);
void add_other_commands(Table& table);

}  // namespace warpstop::commands
