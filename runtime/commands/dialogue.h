// The command language: lines become requests, and their results become text.
#pragma once

#include "runtime/commands/interpreter.h"

namespace warpstop::commands {

/// Runs a breakpoint's commands, as debugger::RunCommand describes.
api::Output run_breakpoint_commands(const std::vector<std::string>& lines, api::Definitions& defined,
                                    const api::Call& call, const std::function<void(const api::Output&)>& show);

/// Whether a line is `interrupt`, which a debugger wants to know before the line's turn has come.
bool interrupts(std::string_view line);

/// What one client's next line depends on: the block that is taking lines, the client's own commands, and the command
/// that Enter repeats.
class Dialogue {
 public:
  Dialogue() = default;
  /// Shares its users' commands with other dialogues.
  explicit Dialogue(std::shared_ptr<api::Definitions> defined) : state_{std::move(defined)} {}

  /// Takes a line, and runs the clause that it completes. An empty line is Enter, so readers of scripts leave those
  /// out.
  api::Output take(const ScriptLine& line, Console& console);
  /// With the base class of consoles.
  api::Output take(const ScriptLine& line, const api::Call& call);

  /// The whole lines that a partial line could become, sorted.
  std::vector<std::string> complete(std::string_view line, const api::Call& call, const api::Scope& scope = {}) const;

  /// The first word of the outermost block that is taking lines; empty if none is.
  std::string_view open_block() const { return reader_.open_block(); }
  bool in_block() const { return !open_block().empty(); }
  /// Drops a block that lacks its `end`, which would swallow all later lines. False if there is none.
  bool drop_block() { return !std::exchange(reader_, {}).open_block().empty(); }
  const api::Definitions& defined() const { return *state_.defined; }

 private:
  DialogueState state_;
  ClauseReader reader_;
};

}  // namespace warpstop::commands
