#pragma once

// Sets of ranks, and what several ranks said, merged where it is alike.

#include <map>
#include <set>
#include <string>
#include <vector>

#include "tools/cli/output/printer.h"

namespace warpstop::cli {

using RankSet = std::set<unsigned>;

/// `all`, or a list such as `0-3,7`. Throws an Error if it names a rank that is not among `all`.
RankSet parse_ranks(std::string_view text, const RankSet& all);
/// `rank 7`, `ranks 0-3,7`.
std::string ranks_text(const RankSet& ranks);
/// `ranks 0-6 at solver.cu:41; rank 7 running`, from each rank's part of that.
std::string states_text(const std::map<unsigned, std::string>& states);

/// One result for a command that went to several ranks. It has failed if any of them has.
Result merge_results(const std::map<unsigned, api::Output>& replies);
/// Makes one event of those that are alike, and keeps the order of each rank's own. Stops at one place are alike.
std::vector<ShownEvent> merge_events(const std::vector<std::pair<unsigned, ShownEvent>>& events);

}  // namespace warpstop::cli
