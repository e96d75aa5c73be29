#pragma once

#include <string>
#include <vector>

#include "runtime/commands/session.h"

// What the commands for frames, source and disassembly share.
namespace warpstop::commands {

/// "line" and, if the file can be read, "text"; else "path". A "warning" is given once for each file.
Json source_line_data(Session& session, const symbols::SourceLine& line);
/// `12<tab>text`, as a whole line, after any warning.
std::string source_line_text(const Json& line);

/// The selected frame's source_line_data(), or null. The next `list` goes around it.
Json visit_selected_line(Session& session);

struct FoundSite {
  control::Module* module = nullptr;
  symbols::Scope scope;
};
/// The sites of a location in the stopped launch's module, or else in the first module that has any.
/// Throws an Error that offers near names if there are none.
std::vector<FoundSite> find_sites(Session& session, const control::Location& location);

}  // namespace warpstop::commands
