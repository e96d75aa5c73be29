#pragma once

template <typename T>
__device__ __forceinline__ T weigh(T value, T by) {
  return value * by + T(1);  // @weigh
}
