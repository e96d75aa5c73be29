#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "runtime/commands/output.h"

namespace warpstop::commands {

class Session;

/// The chapters of `help` and of the command reference, in order.
enum class Topic : uint8_t { kBreakpoints, kRunning, kThreads, kFrames, kSource, kValues, kSupport };

/// What Enter does after a command.
enum class Repeat : uint8_t { kNo, kSame, kWithoutArguments };

/// What the interpreter does around a handler.
enum class Flow : uint8_t {
  kPlain,
  kRuns,        ///< it sets the program going, and is done at the next stop, or at once if it ends in `&`
  kTakesLines,  ///< the lines up to `end` are added to its arguments, each after a newline
};

/// Gives an object, or throws an Error. The arguments come trimmed; in `print/x a` they are "/x a".
using Handler = Json (*)(Session& session, std::string_view arguments);
/// Gives whole lines, or nothing, from the data alone. It may colour them with styled().
using Renderer = std::string (*)(const Json& data);
/// Gives candidates for the last word of the arguments so far. The caller drops those that do not start with that word,
/// which is what last_word() gives.
using Completer = std::vector<std::string> (*)(Session& session, std::string_view arguments);

struct Command {
  std::string_view name;                  ///< one or more words, each of which users may shorten: "info cuda threads"
  std::vector<std::string_view> aliases;  ///< exact spellings, which win over abbreviations: "bt", "info b"
  Topic topic = Topic::kSupport;
  std::string_view usage;    ///< what follows the name: "LOCATION [if EXPR]"
  std::string_view summary;  ///< one short sentence
  std::string_view help;     ///< any more that there is to say, in lines of up to 100 columns
  Repeat repeat = Repeat::kNo;
  Handler run = nullptr;
  Renderer render = nullptr;  ///< null if it prints nothing
  Completer complete = nullptr;
  Flow flow = Flow::kPlain;
};

/// A part of what is shown at each stop and each change of focus, after the line that says where the thread is.
struct StopDetail {
  std::string_view key;                        ///< its member in the data
  Json (*gather)(Session& session) = nullptr;  ///< null data leaves it out, and so does an Error
  Renderer render = nullptr;
};

/// Every command. Parsing, completion, `help` and docs/commands.md all come from here.
class Table {
 public:
  void add(Command command);
  /// Details are shown in the order in which they were added.
  void add(StopDetail detail) { stop_details_.push_back(detail); }

  const std::vector<Command>& commands() const { return commands_; }
  const std::vector<StopDetail>& stop_details() const { return stop_details_; }

  struct Match {
    const Command* command;
    std::string_view arguments;
  };
  /// The command with the most words that a line starts with: `set kernels x` is not `set` if both exist.
  /// Throws an Error that offers near names, or lists the commands that an abbreviation could mean.
  Match find(std::string_view line) const;
  /// The words that can follow the start of a name: after "info cuda", "blocks" and the like. After "", the first
  /// words.
  std::vector<std::string> words_after(std::string_view start) const;

 private:
  std::vector<Command> commands_;
  std::vector<StopDetail> stop_details_;
};

/// A command's word ends where its arguments may begin with no space: `p/x`, `x/4w`, `p$R4`, `continue&`.
std::string_view leading_word(std::string_view line);

/// Throws an Error that names the command if there are any.
void require_no_arguments(std::string_view command, std::string_view arguments);

/// The table, built on first use from the functions below.
const Table& command_table();

void add_breakpoint_commands(Table& table);
void add_catch_commands(Table& table);
void add_run_commands(Table& table);
void add_slice_commands(Table& table);
void add_launch_commands(Table& table);
void add_reverse_commands(Table& table);
void add_snapshot_command(Table& table);
void add_examine_commands(Table& table);
void add_focus_commands(Table& table);
void add_thread_commands(Table& table);
void add_frame_commands(Table& table);
void add_source_commands(Table& table);
void add_source_path_commands(Table& table);
void add_module_commands(Table& table);
void add_disassemble_command(Table& table);
void add_value_commands(Table& table);
void add_display_commands(Table& table);
void add_memory_commands(Table& table);
void add_across_command(Table& table);
void add_help_commands(Table& table);

}  // namespace warpstop::commands
