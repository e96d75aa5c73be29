#pragma once

#include <filesystem>
#include <string_view>

#include "instrumentation/cubin/cubin.h"
#include "support/files.h"

namespace warpstop::test {

/// A file built for the tests. Found from the program's own place, so that a build tree can be copied elsewhere.
inline std::filesystem::path data_path(std::string_view name) {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path() / "test-data" / name;
}

inline std::shared_ptr<const cubin::Cubin> load_cubin(std::string_view name) {
  return cubin::Cubin::parse(read_file(data_path(name)));
}

}  // namespace warpstop::test
