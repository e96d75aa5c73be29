#pragma once

#include <string>
#include <vector>

#include "instrumentation/sass/architecture.h"
#include "instrumentation/sass/instruction.h"

namespace warpstop::test {

/// Where the decoder's reading of an instruction differs from nvdisasm's `text`; empty if nowhere.
std::string misreading(const sass::Architecture& architecture, sass::Instruction instruction, uint32_t offset,
                       std::string_view text);

}  // namespace warpstop::test
