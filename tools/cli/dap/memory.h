#pragma once

#include "tools/cli/dap/debuggee.h"

namespace warpstop::cli::dap {

/// `0x7f3a00000000`, or for a space with addresses of its own `shared:0x400`, from a value's "pointer".
std::string memory_reference(const Json& pointer);

// Requests. Shared and local memory are those of the thread that was last looked at.
Json read_memory(Debuggee& debuggee, const Json& arguments);
Json write_memory(Debuggee& debuggee, const Json& arguments);

}  // namespace warpstop::cli::dap
