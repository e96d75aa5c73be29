#include "weigh.cuh"

__device__ __forceinline__ int inner(const int* p) {
  return *p * 3;  // @inner
}
__device__ __forceinline__ int middle(const int* p) {
  int one = inner(p + 1);  // @middle
  return one ^ 5;
}
__device__ __forceinline__ int outer(const int* p) {
  return middle(p + 2) + 7;  // @outer
}

__global__ void nested(int* out, const int* in) {
  out[0] = outer(in);  // @first
  // @blank
  out[1] = outer(in + 4);  // @second
}

__device__ __noinline__ int digits(int* last, int n) {
  if (n < 10) {
    *last = n;  // @leaf
    return 1;
  }
  int rest = digits(last, n / 10);  // @recurse
  return rest * rest + n % 10;
}

__global__ void recursive(int* out, int n) {
  int mine = n + threadIdx.x;
  out[threadIdx.x] = digits(out + 32, mine) + mine;  // @call
}

template <typename T>
__device__ __noinline__ void store_weighed(T* to, T value) {
  *to = weigh(to[1], value);  // @store
}

__global__ void both(int* whole, float* real, float by) {
  store_weighed(whole, whole[1]);  // @whole
  store_weighed(real, by);         // @real
}

// As a generated kernel's, this line table names a file that is not beside the code.
// clang-format off
#line 1 "/another/machine/project/moved/model.txt"
__global__ void generated(int* out) {
  out[threadIdx.x] = 7;
}
