#pragma once

#include "runtime/simulated_cuda/driver/memory.h"

namespace warpstop::simulated_cuda {

/// A CUDA array. Here it is plain rows in device memory.
struct Array : Object<Array, CUarray> {
  uint64_t pitch() const;
  uint64_t rows() const { return std::max<uint64_t>(description.Height, 1); }
  uint64_t slices() const { return std::max<uint64_t>(description.Depth, 1); }

  CUDA_ARRAY3D_DESCRIPTOR description{};
  Address start = 0;
};

}  // namespace warpstop::simulated_cuda
