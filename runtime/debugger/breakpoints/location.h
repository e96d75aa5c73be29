#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/api/places.h"
#include "runtime/symbols/symbols.h"

namespace warpstop::debugger {

/// Here it is a function, an offset or a line of a file that it names.
using api::Location;

/// Whether a name or a shell pattern, as a user typed it, fits a kernel's symbol, or its C++ name with or without
/// namespaces and template arguments.
bool matches_kernel(const std::string& pattern, std::string_view kernel);
bool matches_any(const std::vector<std::string>& patterns, std::string_view kernel);

/// Those whose lines are in a file; all, if its name is empty.
std::vector<symbols::Site> sites_in_file(std::vector<symbols::Site> sites, std::string_view file,
                                         const symbols::Symbols& symbols);

/// What a module has for a location.
struct Resolution {
  std::vector<symbols::Site> sites;
  std::optional<uint32_t> moved_to_line;  ///< the line has no code, so the sites are those of this later one
};
Resolution resolve(const Location& location, const symbols::Symbols& symbols);

/// Why a module has no site for a location, and what it has instead.
struct Miss {
  std::string reason;  ///< a sentence; empty if the module has nothing to do with the location
  std::vector<std::string> near;
};
Miss explain_miss(const Location& location, const symbols::Symbols& symbols);

}  // namespace warpstop::debugger
