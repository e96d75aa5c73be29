#pragma once

// Where the parts of the CUDA toolkit are that warpstop uses at run time.

#include <filesystem>
#include <string_view>
#include <vector>

namespace warpstop {

/// The folder that holds this warpstop's bin/ and lib/: an installation, or a build folder.
std::filesystem::path own_prefix();

/// The roots of the toolkits that the environment names or that are in their usual places, best first. They may not
/// exist.
std::vector<std::filesystem::path> toolkit_roots();

/// A program such as nvdisasm: on the PATH, in a toolkit, or in libexec/warpstop. Empty if there is none.
std::filesystem::path find_tool(std::string_view name);

}  // namespace warpstop
