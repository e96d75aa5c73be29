// What the requests about breakpoints, frames, source and machine code share.
#pragma once

#include "runtime/debugger/session.h"

namespace warpstop::debugger {

/// A location with what it leaves out taken from the selected frame: the file of a bare line number, or all of it.
/// With nothing stopped, a bare number is in the program's only `.cu` file. Throws an Error if it cannot be a place.
Location in_full(Session& session, Location location);

struct FoundSite {
  Module* module = nullptr;
  symbols::Scope scope;
};

/// The sites of a location in the stopped launch's module, or else in the first module that has any.
/// Throws an Error that offers near names if there are none.
std::vector<FoundSite> find_sites(Session& session, const Location& location);

api::SourceLine source_line(Session& session, const symbols::SourceLine& line);
/// The selected frame's, if it has one. The next listing goes around it.
std::optional<api::SourceLine> visit_selected_line(Session& session);

}  // namespace warpstop::debugger
