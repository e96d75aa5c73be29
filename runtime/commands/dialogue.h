// The command language: lines become requests, and their results become text.
#pragma once

#include "runtime/commands/parse/block.h"
#include "runtime/commands/parse/script.h"
#include "runtime/commands/parse/table.h"

namespace warpstop::commands {

/// One whole command, as its user gave it.
struct Statement {
  const Command* command = nullptr;
  std::string arguments;
  bool background = false;  ///< it ends in `&`
  api::Text ranks;          ///< the RANKS of `rank RANKS COMMAND`
};

/// Throws an Error if its arguments are wrong. It must not be one that needs no debugger.
api::Request request_of(const Statement& statement);

/// Has a debugger serve a statement's request, and renders the result.
api::Output perform(const Statement& statement, const api::Call& call);

/// The same for one line by itself, such as one of a breakpoint's commands.
api::Output perform_line(const std::string& line, const api::Call& call);

/// Whether a line is `interrupt`, which a debugger wants to know before the line's turn has come.
bool interrupts(std::string_view line);

/// The whole lines that a partial line could become, sorted.
std::vector<std::string> complete(std::string_view line, const api::Call& call, const api::Scope& scope = {});

/// What one client's next line depends on: the block that is taking lines, and the command that Enter repeats.
class Dialogue {
 public:
  using Perform = std::function<api::Output(const Statement&)>;

  /// Takes a line, and has the statement that it completes performed. An empty line is Enter, so readers of scripts
  /// leave those out.
  api::Output take(const ScriptLine& line, const Perform& perform);
  api::Output take(const ScriptLine& line, const api::Call& call);

  /// Drops a block that lacks its `end`, which would swallow all later lines. False if there is none.
  bool drop_block() { return std::exchange(block_, std::nullopt).has_value(); }

 private:
  std::optional<Statement> read(const ScriptLine& line);
  Statement end_block();

  std::optional<Statement> repeat_;
  std::optional<Block> block_;
  api::Text block_ranks_;
};

}  // namespace warpstop::commands
