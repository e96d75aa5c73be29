#pragma once

#include <string>
#include <vector>

#include "support/bytes.h"

namespace warpstop::symbols {

/// What nvdisasm prints for a cubin, its complaints included. Throws an Error if it cannot be found or started.
/// It is safe inside a user's process: the child gets none of its environment, files or signal settings.
std::string run_nvdisasm(ByteView cubin, std::vector<std::string> options);

}  // namespace warpstop::symbols
