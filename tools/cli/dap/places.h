#pragma once

#include "tools/cli/dap/launch.h"

namespace warpstop::cli::dap {

/// Turns the debugger's places into the protocol's sources, lines and instruction addresses, and back.
class Places {
 public:
  Places(Launch& launch, const Json& client);

  /// A place's "source", "line" and "column"; none of them if it has no line.
  Json location(const api::Place& place);
  int64_t debuggers_line(int64_t in_editor) const { return in_editor - first_line_ + 1; }
  /// The path that a request's "source" was compiled under.
  std::string compiled_path(const Json& source) const;
  /// In a text that was typed, the part of a line before a column.
  std::string text_before(std::string_view text, std::optional<int64_t> line, int64_t column) const;

  /// Editors want numbers for instructions, so each function is given a range of its own.
  std::string instruction_reference(const std::string& pc);
  /// For a reference that was given out and a distance from it in bytes.
  api::Location instruction_location(const std::string& reference, int64_t distance) const;

  // Requests.
  Json source(const Json& arguments);
  Json disassemble(const Json& arguments, const api::Scope& scope);

 private:
  struct Instruction {
    size_t function = 0;
    int64_t offset = 0;
  };
  const std::string& absent_source(size_t reference) const;
  Instruction instruction_at(const std::string& reference, int64_t distance) const;

  Launch& launch_;
  int64_t first_line_, first_column_;
  bool uses_uris_;
  std::vector<std::string> functions_, absent_sources_;
};

}  // namespace warpstop::cli::dap
