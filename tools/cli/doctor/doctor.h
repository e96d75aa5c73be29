#pragma once

#include <filesystem>
#include <span>

#include "tools/cli/doctor/cards.h"
#include "tools/cli/doctor/findings.h"

namespace warpstop::cli::doctor {

/// `warpstop doctor`: checks this machine, and then each of the files. Gives the exit status.
int examine(std::span<const std::string> files, const Printer& printer);

/// The device code of a program, library, object or cubin, and whether these cards can run it.
void check_binary(const std::filesystem::path& file, std::span<const Card> cards, Findings& findings);

}  // namespace warpstop::cli::doctor
