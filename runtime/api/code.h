// Source files, machine code and modules.
#pragma once

#include "runtime/api/places.h"

namespace warpstop::api {

struct SourceLine {
  uint32_t line = 0;
  Text text, path;  ///< the path is given if the text cannot be
  Text warning;     ///< once for each file
  // In a disassembly.
  Text file, function;
  std::optional<bool> inlined;
  WARPSTOP_MEMBERS(line, text, path, warning, file, function, inlined)
};

struct Listing {
  std::string file, path;
  std::vector<SourceLine> lines;
  Text warning;
  WARPSTOP_MEMBERS(file, path, lines, warning)
};

WARPSTOP_ENUM(ListedLines, '-',
              kNext,      // those after the last listing
              kPrevious,  // those before it
              kAround,    // `first`, or else the selected frame's line
              kRange)     // from `first` to `last`, one of which may be left out

struct ListSource {
  ListedLines lines = ListedLines::kNext;
  std::optional<Location> first, last;
  WARPSTOP_REQUEST("list-source", Listing, lines, first, last)
};

WARPSTOP_LIST(Places, Place, places);

struct FindPlaces {
  Location location;
  WARPSTOP_REQUEST("find-places", Places, location)
};

struct SourceFile {
  std::string path;  ///< as it was compiled
  Text found, warning;
  std::optional<size_t> lines;
  std::optional<bool> changed;
  WARPSTOP_MEMBERS(path, found, warning, lines, changed)
};

struct CurrentSource {
  WARPSTOP_REQUEST("current-source", SourceFile)
};

WARPSTOP_LIST(Directories, std::string, directories);

/// Where sources are looked for. Here and below, paths are those of the debugged process's host.
struct UseDirectories {
  Text add;  ///< one, or several that spaces or colons separate. Empty to forget all
  WARPSTOP_REQUEST("directories", Directories, add)
};

struct Substitution {
  std::string from, to;
  WARPSTOP_MEMBERS(from, to)
};

WARPSTOP_LIST(Substitutions, Substitution, substitutions);

struct UseSubstitutions {
  std::optional<Substitution> add;
  Text forget;  ///< the one for this directory; empty for all
  WARPSTOP_REQUEST("substitutions", Substitutions, add, forget)
};

struct Operand {
  std::string name, value;
  uint32_t bits = 0;
  WARPSTOP_MEMBERS(name, value, bits)
};

struct Instruction {
  uint32_t offset = 0;
  std::string text;
  std::optional<SourceLine> source;  ///< where a line begins
  Flag current;
  std::optional<std::vector<Operand>> registers;  ///< of the current one
  WARPSTOP_MEMBERS(offset, text, source, current, registers)
};

struct FunctionCode {
  std::string function;
  std::vector<Instruction> instructions;
  WARPSTOP_MEMBERS(function, instructions)
};

WARPSTOP_LIST(Disassembly, FunctionCode, functions);

struct Disassemble {
  Scope scope;
  Location location;
  std::optional<uint64_t> size;  ///< in bytes; none for each whole function that holds the location
  WARPSTOP_REQUEST("disassemble", Disassembly, scope, location, size)
};

WARPSTOP_ENUM(DebugLevel, '-', kNone, kLines, kFull)

struct Module {
  std::optional<uint64_t> bytes, sm, kernels;
  std::optional<DebugLevel> debug_information;
  Text error;  ///< in place of those, if it cannot be read
  bool current = false;
  WARPSTOP_MEMBERS(bytes, sm, kernels, debug_information, error, current)
};

WARPSTOP_LIST(Modules, Module, modules);

struct ListModules {
  WARPSTOP_REQUEST("list-modules", Modules)
};

WARPSTOP_ENUM(Subject, '-', kExpression, kLocation, kBreakpoint)

WARPSTOP_LIST(Words, std::string, words);

/// Gives what the last word of a text could become. That word is what last_word() gives.
struct CompleteWord {
  Scope scope;
  Subject subject = Subject::kExpression;
  std::string text;
  WARPSTOP_REQUEST("complete-word", Words, scope, subject, text)
};

}  // namespace warpstop::api
