#pragma once

#include <filesystem>
#include <functional>

#include "runtime/snapshot/manifest.h"
#include "runtime/state/stop.h"

namespace warpstop::snapshot {

/// Where the bulky parts of a snapshot come from. They are asked for a piece at a time, in order.
struct Supply {
  std::function<std::string(const std::string& path)> source;
  std::function<void(uint64_t address, std::span<std::byte> to)> memory;
};

/// Gives the size of the file. After an Error, or an exception from the supply, `path` is as it was.
uint64_t write(const std::filesystem::path& path, const Manifest& manifest, const state::Stop& stop,
               const Supply& supply);

}  // namespace warpstop::snapshot
