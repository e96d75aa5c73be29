// Bugs that try `warpstop check` itself: many of them, in many threads, and kernels that do not end.
#include <cassert>

#include "cases.h"

// The two warps of a block go wrong at different lines, at about the same time.
__global__ void two_sides(int* array, int count) {
  if (threadIdx.x < 32) {
    array[count + threadIdx.x] = 1;  // @left
  } else {
    array[threadIdx.x] = array[count + threadIdx.x];  // @right
  }
}

__global__ void positive(const int* array) {
  assert(array[threadIdx.x] > 1);  // @positive
}

template <bool kBug>
bool several() {
  int* array = counting(kBug ? 64 : 256);
  for (int launch = 0; launch < 3; ++launch) two_sides<<<1, 64>>>(array, 64);
  positive<<<1, 8>>>(array + (kBug ? 0 : 2));
  return holds(array + 5, 5);
}

__global__ void scatter(int* array, size_t offset) {
  array[offset + blockIdx.x * blockDim.x + threadIdx.x] = 1;  // @scatter
}

template <bool kBug>
bool million() {
  constexpr int kThreads = 1 << 20;
  scatter<<<kThreads / 256, 256>>>(raw<int>(kThreads), kBug ? size_t{1} << 36 : 0);
  int* array = counting(8);
  positive<<<1, 4>>>(array + (kBug ? 0 : 2));
  return holds(array + 5, 5);
}

__global__ void quotients(float* out, float divisor, int rounds) {
#pragma unroll 1
  for (int round = 0; round < rounds; ++round) {
    out[round * blockDim.x + threadIdx.x] = __fdividef(1, divisor * (round + 1));  // @quotient
  }
}

template <bool kBug>
bool repeated() {
  float* out = raw<float>(200 * 32);
  quotients<<<1, 32>>>(out, kBug ? 0 : 1, 200);
  return holds(out, 1.f);
}

__global__ void pass_on(float* data) {
  volatile float* const values = data + threadIdx.x;
  values[32] = values[0] * 3;
  values[64] = values[32] * 3;
  values[96] = values[64] * 3;
  values[128] = values[96] * 3;
  values[160] = values[128] * 3;
}

template <bool kBug>
bool spreading() {
  float* data = raw<float>(6 * 32);
  quotients<<<1, 32>>>(data, kBug ? 0 : 1, 1);
  pass_on<<<1, 32>>>(data);
  return holds(data, 1.f);
}

__global__ void spin(volatile int* flag) {
  while (*flag == 0) continue;  // @spin
}

template <bool kBug>
bool endless() {
  int* flag = filled(1, kBug ? 0 : 1);
  std::puts("launching");
  std::fflush(stdout);
  for (int launch = 0; launch < 1000 && (kBug || launch < 1); ++launch) {
    spin<<<1, 32>>>(flag);
    cudaDeviceSynchronize();
  }
  return holds(flag, 1);
}

// A kernel that reads %smid is refused.
template <bool kBug>
__global__ void where(unsigned* out) {
  unsigned place = 0;
  if (kBug) asm volatile("mov.u32 %0, %%smid;" : "=r"(place));
  *out = place / 1000;
}

template <bool kBug>
bool refused() {
  unsigned* out = filled(1, 1u);
  where<kBug><<<1, 1>>>(out);
  return holds(out, 0u);
}

// It has the name of a kernel of PyTorch, and that kernel's race.
namespace at::native {
namespace {
template <bool kBug>
__global__ void embedding_backward_feature_kernel(int* out, int rounds) {
  __shared__ int batch[64];
#pragma unroll 1
  for (int round = 0; round < rounds; ++round) {
    batch[threadIdx.x] = round;
    __syncthreads();
    out[threadIdx.x] = batch[63 - threadIdx.x];  // @embedding
    if (!kBug) __syncthreads();
  }
}
}  // namespace
}  // namespace at::native

template <bool kBug>
bool library() {
  at::native::embedding_backward_feature_kernel<kBug><<<1, 64>>>(raw<int>(64), 2);
  return cudaDeviceSynchronize() == cudaSuccess;
}

template <bool kBug>
bool library_misused() {
  at::native::embedding_backward_feature_kernel<true><<<1, 64>>>(raw<int>(kBug ? 63 : 64), 2);
  return cudaDeviceSynchronize() == cudaSuccess;
}

int main(int argc, char** argv) {
  return run_case(argc, argv,
                  {CASE(several), CASE(million), CASE(repeated), CASE(spreading), CASE(endless), CASE(refused),
                   CASE(library), CASE(library_misused)});
}
