#pragma once

#include "tools/cli/options.h"
#include "tools/cli/output/printer.h"

namespace warpstop::cli {

/// `warpstop race` and `warpstop compare`. Each gives its exit status: 0 for no difference, 1 for one, and 3 if it
/// could not tell.
int find_races(const Options& options, const Printer& printer);
int compare_builds(const Options& options, const Printer& printer);

}  // namespace warpstop::cli
