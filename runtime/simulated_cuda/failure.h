#pragma once

#include <cuda.h>

#include <span>
#include <string_view>

#include "runtime/simulated_cuda/export.h"

namespace warpstop::simulated_cuda {

/// Ends a call with a result other than success. The runtime numbers its errors as the driver does.
struct Failure {
  CUresult result;
};

inline void require(bool holds, CUresult otherwise = CUDA_ERROR_INVALID_VALUE) {
  if (!holds) throw Failure{otherwise};
}

/// For what a GPU might have done, and what its code alone would not explain.
[[noreturn]] inline void refuse(std::string_view why, CUresult result = CUDA_ERROR_NOT_SUPPORTED) {
  report(why);
  throw Failure{result};
}

/// What an argument points to, which must not be null.
template <typename T>
T& at(T* pointer) {
  require(pointer != nullptr);
  return *pointer;
}

/// An array that an argument points to.
template <typename T>
std::span<T> array_at(T* first, size_t count) {
  require(first != nullptr || count == 0);
  return {first, count};
}

/// For a result that the caller may leave out.
template <typename T, typename Value>
void give(T* to, const Value& value) {
  if (to != nullptr) *to = value;
}

}  // namespace warpstop::simulated_cuda
