#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace warpstop {

/// This process's rank, if mpirun, srun or torchrun started it.
std::optional<unsigned> process_rank();

/// With the process id for `%p`, the rank for `%r` and `%` for `%%`. Throws an Error for any other `%`.
std::string expand_file_name(std::string_view pattern);

}  // namespace warpstop
