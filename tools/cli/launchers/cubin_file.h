#pragma once

#include <filesystem>
#include <memory>

#include "instrumentation/cubin/cubin.h"

namespace warpstop::cli {

/// Throws an Error that names the file. For another kind of CUDA file it says which that is, and what to do with it.
std::shared_ptr<const cubin::Cubin> read_cubin_file(const std::filesystem::path& path);

}  // namespace warpstop::cli
