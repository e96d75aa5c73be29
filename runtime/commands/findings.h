#pragma once

#include "runtime/commands/output.h"
#include "runtime/race/race.h"

// What `race` and `compare` find, as data and as text.
namespace warpstop::commands {

/// "buffer", "type", "index", "values" (two texts), "differing", "elements", "last_bits"; "ulps" and "guessed_type"
/// where they apply.
Json difference_data(const compare::Difference& difference);
/// `arg1[5] is 3 FIRST and 4 SECOND (2 ULPs apart); 7 of its 64 f32 elements differ`, as an indented line.
std::string difference_text(const Json& difference, std::string_view first, std::string_view second);

Event raced_event(const device::Launch& launch, const race::Report& report);

}  // namespace warpstop::commands
