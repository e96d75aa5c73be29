#pragma once

#include <array>

#include "runtime/simulator/lanes.h"

namespace warpstop::simulator {

/// A texture or surface object: rows of elements in global memory. A texture gives the nearest element as it is.
struct Texture {
  struct Format {
    uint32_t channel_size, channels;
    bool is_signed;

    uint32_t size() const { return channel_size * channels; }
  };
  /// What lies past an edge, numbered as CUaddress_mode is.
  enum class Edge : uint8_t { kWrap, kClamp, kMirror, kBorder };

  Address row(uint64_t y, uint64_t z) const { return start + (z * size[1] + y) * pitch; }

  Address start = 0;
  Format format{};
  std::array<uint64_t, 3> size{};  ///< in elements
  uint64_t pitch = 0;
  bool normalized = false;  ///< coordinates run from 0 to 1
  std::array<Edge, 3> edges{};
  std::array<uint32_t, 4> border{};
};

}  // namespace warpstop::simulator
