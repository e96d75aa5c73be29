#pragma once

#include <sstream>
#include <string>
#include <vector>

#include "instrumentation/sass/instruction.h"
#include "runtime/symbols/nvdisasm.h"
#include "support/words.h"

namespace warpstop::sass {

/// What nvdisasm makes of some sm_90 code, one line an instruction.
inline std::vector<std::string> listing_of(const std::vector<Instruction>& code) {
  std::istringstream text(symbols::run_nvdisasm(std::as_bytes(std::span(code)), {"-b", "SM90"}));
  std::vector<std::string> lines;
  for (std::string line; std::getline(text, line);) {
    const size_t start = line.find("*/"), end = line.find(';');
    if (start < end && end != line.npos) lines.emplace_back(trim(line.substr(start + 2, end - start - 2)));
  }
  return lines;
}

}  // namespace warpstop::sass
