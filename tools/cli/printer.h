#pragma once

#include <cstdio>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "runtime/commands/output.h"

namespace warpstop::cli {

/// Writes the CLI's output: as text, coloured on a terminal, or as one JSON object a line.
class Printer {
 public:
  explicit Printer(bool json);

  /// `line` is the command as it was typed, and `origin` where, if that was not the prompt.
  void result(std::string_view line, std::string_view origin, const commands::Result& result) const;
  void event(const commands::Event& event) const;
  /// An event of the CLI's own making.
  void event(std::string kind, commands::Json data, const std::string& text) const;
  void notice(const std::string& message) const;
  void echo(std::string_view text) const { write(stdout, text); }
  /// Why the CLI cannot go on.
  void failure(std::string_view message) const;

  /// Flushes standard output, and gives the reason if anything that this process wrote there was lost.
  static std::optional<std::string> output_error();

  /// Called before anything is written, so that a prompt can get out of the way.
  std::function<void()> before_writing;
  /// If it is set, it takes the events, and they are not written.
  std::function<void(const commands::Event&)> divert;
  /// If it is set, it sees each event, and those for which it gives false are not printed.
  std::function<bool(const commands::Event&)> shows_event;

 private:
  void show_progress(const commands::Json& progress) const;
  void write(FILE* stream, std::string_view text) const;

  bool json_;
  bool colour_;
};

}  // namespace warpstop::cli
