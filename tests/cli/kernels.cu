// Kernels for the tests of `warpstop kernel` itself.

#include <cstdio>

extern "C" __global__ void keep(void*) {}

struct Pair {
  int first, second;
};

extern "C" __global__ void store_scalars(char a, short b, Pair c, long long d, float e, double f, double* out) {
  const double values[] = {double(a), double(b), double(c.first), double(c.second), double(d), e, f};
  for (int i = 0; i < 7; ++i) out[i] = values[i];
}

__device__ int runs;

extern "C" __global__ void count_runs(int* out) { *out += ++runs; }

extern "C" __global__ void spin(volatile int* flag) {
  while (*flag == 0) {
  }
}

namespace shapes {

template <typename T>
__global__ void extents(T* out) {
  const unsigned sizes[] = {gridDim.x, gridDim.y, gridDim.z, blockDim.x, blockDim.y, blockDim.z};
  for (int i = 0; i < 6; ++i) out[i] = sizes[i];
}

template __global__ void extents(int*);
template __global__ void extents(float*);

}  // namespace shapes

// Its symbol tells the types of its parameters.
__global__ void scale(float* values, int count, float factor) {
  if (threadIdx.x < count) values[threadIdx.x] = factor * (threadIdx.x + 1);
}

extern "C" __global__ void announce() {
  if (blockIdx.x == 0) printf("running\n");
}
