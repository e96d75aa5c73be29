#pragma once

#include "tools/cli/dap/launch.h"

namespace warpstop::cli::dap {

/// `0x7f3a00000000`, or for a space with addresses of its own `shared:0x400`, for a pointer.
std::string memory_reference(const api::Pointer& pointer);

// Requests. Shared and local memory are those of the scope's thread.
Json read_memory(Launch& launch, const api::Scope& scope, const Json& arguments);
Json write_memory(Launch& launch, const api::Scope& scope, const Json& arguments);

}  // namespace warpstop::cli::dap
