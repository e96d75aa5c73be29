#pragma once

template <typename T>
__device__ __forceinline__ T scale(T value, T by) {
  return value * by + T(1);  // @scale
}
