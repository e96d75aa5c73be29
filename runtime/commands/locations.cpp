#include "runtime/commands/locations.h"

#include <set>

#include "runtime/commands/text.h"
#include "support/words.h"

namespace warpstop::commands {
namespace {

control::Location selected_instruction(control::Target& target) {
  const cubin::CodeAddress pc = target.frame().pc;
  const cubin::Symbol* function = target.symbols().cubin().function_at(pc);
  if (function == nullptr) throw Error("No function holds this instruction.");
  return {control::Location::Kind::kOffset, std::string(function->name), pc.offset - function->address().offset};
}

std::string default_source_file(Session& session) {
  if (session.is_stopped()) {
    if (const auto line = session.target().frame().source.line) return line->file.path;
  }
  std::set<std::string> paths;
  for (const auto& [id, module] : session.debugger().modules()) {
    for (const symbols::SourceFile& file : module->symbols().files()) {
      if (file.path.ends_with(".cu")) paths.insert(file.path);
    }
  }
  if (paths.size() != 1) throw Error("There is no current source file. Name one, as in FILE:LINE.");
  return *paths.begin();
}

/// `+2` or `-1`: lines from the selected frame's.
control::Location relative_line(Session& session, std::string_view text) {
  const uint64_t distance = parse_number(trim(text.substr(1)), "A number of lines", INT32_MAX);
  const std::optional<symbols::SourceLine> line = session.target().frame().source.line;
  if (!line) throw Error("The selected frame has no line to count from.");
  if (text[0] == '-' && distance >= line->number) throw Error("Line numbers start at 1.");
  const uint64_t number = text[0] == '-' ? line->number - distance : line->number + distance;
  return {control::Location::Kind::kLine, line->file.path, static_cast<uint32_t>(number)};
}

}  // namespace

control::Location read_location(Session& session, std::string_view text) {
  if (text.empty() && session.is_stopped()) return selected_instruction(session.target());
  if (text.starts_with('+') || text.starts_with('-')) return relative_line(session, text);
  control::Location location = control::Location::parse(text);
  if (location.kind == control::Location::Kind::kLine && location.name.empty()) {
    location.name = default_source_file(session);
  }
  return location;
}

std::vector<std::string> complete_location(Session& session, std::string_view arguments) {
  // Only the last word is replaced, and in `reduce.c` that starts after the dot.
  const std::string_view before = arguments.substr(0, arguments.size() - last_word(arguments).size());
  std::vector<std::string> candidates;
  const auto offer = [&](const std::string& name) {
    if (name.starts_with(arguments)) candidates.push_back(name.substr(before.size()));
  };
  for (const auto& [id, module] : session.debugger().modules()) {
    for (const std::string& name : module->symbols().function_names()) offer(name);
    for (const symbols::SourceFile& file : module->symbols().files()) offer(file.base_name() + ':');
  }
  return candidates;
}

}  // namespace warpstop::commands
