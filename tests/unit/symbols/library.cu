// A second translation unit, for the tests of device linking.
#include "scale.cuh"

static __device__ int bias = 3;

static __device__ __forceinline__ int biased(const int* p) {
  return *p + bias++;  // @biased
}

__global__ void linked(int* out) {
  *out = scale(biased(out), out[1]);  // @linked
}
