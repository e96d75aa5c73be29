// Awkward code for the symbol tests, which find its lines by their @ marks.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "scale.cuh"

enum Colour { kRed, kGreen = 5, kBelow = -2 };
enum class Mode : unsigned char { kOff, kOn = 200 };
typedef unsigned short Count;

struct Base {
  int id;
};
struct Particle : Base {
  float4 position;
  unsigned low : 3;
  int high : 11;
  Colour colour;
  Mode mode;
  Count counts[2][3];
  const Particle* next;
  union {
    int whole;
    float real;
  };
};

namespace physics {
__device__ int steps = 7;
__constant__ float gravity[3] = {0, 0, -9.8f};

template <typename T>
struct Box {
  T content;
  __device__ __noinline__ T get(int times) const {
    return content * times;  // @get
  }
};

template <typename T>
__global__ void scaled(T* out, const T* in, T by) {
  T value = in[threadIdx.x];            // @load
  out[threadIdx.x] = scale(value, by);  // @scaled
}
template __global__ void scaled<float>(float*, const float*, float);
template __global__ void scaled<double>(double*, const double*, double);
}  // namespace physics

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
  out[1] = outer(in + 64);  // @second
}
// @between

__device__ __noinline__ int fibonacci(int n) {
  if (n < 2) return n;                         // @fibonacci
  return fibonacci(n - 1) + fibonacci(n - 2);  // @recurse
}

extern "C" __global__ void recursive(int* out, int n) {
  out[threadIdx.x] = fibonacci(n);  // @call
}

__global__ void loop(float* out, const float* in, int n) {
  float sum = 0;  // @before
#pragma unroll 1
  for (int k = 0; k < n; ++k) {  // @for
    float item = in[k];          // @item
    sum += item * item;          // @sum
  }
  if (threadIdx.x < 4) {
    out[threadIdx.x] = sum;  // @guarded
  }
  __syncthreads();
  out[8] = __fdividef(sum, n) / in[0];
}

__global__ void values(Particle* particles, Particle copy, __half h, __nv_bfloat16 b, unsigned char byte, float2 pair) {
  __shared__ int tile[32];
  extern __shared__ float dynamic[];
  static __device__ int calls;
  int array[4] = {1, 2, 3, 4};
  double wide = pair.x + physics::gravity[2];
  short narrow = byte + physics::steps;
  Particle& mine = particles[threadIdx.x];
  physics::Box<int> box{narrow};
  {
    int wide = array[byte & 3];
    tile[threadIdx.x] = wide + box.get(2);  // @shadow
  }
  __syncthreads();
  dynamic[0] = __half2float(h) + __bfloat162float(b) + wide;  // @values
  mine.id = tile[31 - threadIdx.x] + copy.high + narrow + dynamic[1] + calls++;
}

__device__ __noinline__ int twice(int x) { return x + x; }  // @twice

extern "C" __global__ void branches(int* out, int n) {
  int v = n * 5;
  const int w = v + 1;
  if (n & 1) {
    v = twice(v);
    out[1] = v;  // @odd
  } else {
    out[2] = w >> 1;  // @even
    v = v + 3;
  }
  out[0] = v;  // @joined
}

struct Tally {
  int* at;
  __device__ __forceinline__ Tally(int* first) : at(first + threadIdx.x) {}
  __device__ __forceinline__ void add_up(int n) {
#pragma unroll 1
    for (int k = 0; k < n; ++k) atomicAdd(at, k);
    at[1] = 0;
  }
};

__global__ void tally(int* out) {
  int n = 0;
  for (int k = 0; k < 2; ++k) n += out[threadIdx.x + k];  // @count
  Tally(out).add_up(n);                                   // @tally
}
