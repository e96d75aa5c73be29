// A value of every kind that the debugger shows, and a result that depends on the ones that scripts change.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

enum Colour { kRed, kGreen = 5, kBlue };
typedef float real;

struct Tagged {
  int tag;
};

struct Particle : Tagged {
  float3 position;
  int charge : 4;
  unsigned age : 12;
  Colour colour;
  short history[3];

  __device__ int weight() const {
    return tag + charge + age;  // @method
  }
};

union Word {
  float number;
  unsigned bits;
};

__constant__ int offsets[4] = {10, 20, 30, 40};
__device__ double scale = 2.5;
__device__ char greeting[] = "hello";
namespace physics {
__device__ int steps = 12;
}

__device__ __noinline__ void bump(int& counter, const float* from) {
  counter += *from;  // @callee
}

extern "C" __global__ void values(const float* in, int* out, int n) {
  __shared__ float tile[32];
  extern __shared__ int spare[];
  int i = blockIdx.x * blockDim.x + threadIdx.x;  // @first
  char letter = 'a' + threadIdx.x;
  unsigned long long big = 0xffffffff00000000 + threadIdx.x;
  real tenth = 0.1f * in[1];
  double third = i / 3.0;
  __half h = __float2half(1.5f + i);
  __nv_bfloat16 b = __float2bfloat16(-2.0f * i);
  float4 v = make_float4(i, 2, 3, 4);
  Word word;
  word.number = 1;
  Particle p;
  p.tag = i;
  p.position = make_float3(1, 2, 3);
  p.charge = -3;
  p.age = 100;
  p.colour = kBlue;
  for (int k = 0; k < 3; ++k) p.history[k] = 7 + k;
  int grid[2][3] = {{1, 2, 3}, {4, 5, i}};
  int total = 0;
  tile[threadIdx.x] = in[i];
  spare[threadIdx.x] = -i;
  const float* to_shared = &tile[1];
  const int* to_constant = &offsets[2];
  Particle* to_local = &p;
  const char* text = greeting;
  __syncthreads();
  bump(total, to_shared);  // @ready
  total += to_local->weight() + *to_constant + grid[1][0] + static_cast<int>(scale * physics::steps);
  const bool never = letter == 0 && big == 0 && tenth + third + v.x + word.bits + text[0] + spare[0] == 0;
  out[i] = never ? __half2float(h) + __bfloat162float(b) : total + n;  // @store
}
