#pragma once

#include <functional>
#include <optional>
#include <string_view>

#include "support/bytes.h"
#include "support/grid.h"

namespace warpstop::device {

/// The flat index of the next block to start; none if the rest of the grid can be left out.
using NextBlock = std::function<std::optional<uint64_t>()>;

/// A Module also implements this if starting a block costs its device much, even when the block exits at once.
class SparseLauncher {
 public:
  virtual ~SparseLauncher() = default;

  /// As Module::launch(). The device may call `next` whenever it has room for a block, and start only those. It may
  /// also never call it, and start all.
  virtual void launch_sparsely(std::string_view kernel, const LaunchShape& shape, ByteView parameters,
                               NextBlock next) = 0;
};

}  // namespace warpstop::device
