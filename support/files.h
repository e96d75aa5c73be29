#pragma once

#include <filesystem>

#include "support/bytes.h"

namespace warpstop {

/// Both throw an Error that names the file and the system's reason.
Bytes read_file(const std::filesystem::path& path, uint64_t size_limit = uint64_t{4} << 30);
void write_file(const std::filesystem::path& path, ByteView data);

}  // namespace warpstop
