// A kernel with PyTorch's own types, as an extension has.

#include <ATen/core/TensorAccessor.h>
#include <c10/util/BFloat16.h>

using Matrix = at::PackedTensorAccessor32<c10::BFloat16, 2, at::RestrictPtrTraits>;

__global__ void scale(Matrix x, const c10::BFloat16* gain) {
  const c10::BFloat16 value = x[blockIdx.x][threadIdx.x];
  x[blockIdx.x][threadIdx.x] = value * gain[threadIdx.x];  // @scaled
}

extern "C" void run(c10::BFloat16* x, const c10::BFloat16* gain) {
  const int64_t sizes[] = {4, 32}, strides[] = {32, 1};
  scale<<<4, 32>>>(Matrix(x, sizes, strides), gain);
}
