// Optimized kernels of the common kinds, each of which takes a millisecond or more on a large GPU.
// `// @hot NAME` marks the line that a kernel runs most often.

#include <string>

#include "measure.cuh"

constexpr int kThreads = 256, kTile = 32;
constexpr size_t kElements = size_t{1} << 28;

__global__ void streaming(const float* in, float* out) {
  const size_t i = blockIdx.x * size_t{blockDim.x} + threadIdx.x;
  out[i] = 2 * in[i] + 1;  // @hot streaming
}

__global__ void strided(const float* in, float* out, size_t n) {
  for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
    out[i] = 2 * in[i] + 1;  // @hot strided
  }
}

__global__ void reduction(const float* in, float* out) {
  __shared__ float part[kThreads];
  part[threadIdx.x] = in[blockIdx.x * size_t{blockDim.x} + threadIdx.x];
  __syncthreads();
  for (unsigned stride = blockDim.x / 2; stride > 0; stride /= 2) {
    if (threadIdx.x < stride) part[threadIdx.x] += part[threadIdx.x + stride];  // @hot reduction
    __syncthreads();
  }
  if (threadIdx.x == 0) out[blockIdx.x] = part[0];
}

__global__ void tiled_product(const float* a, const float* b, float* out, int n) {
  __shared__ float left[kTile][kTile], right[kTile][kTile];
  const int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * kTile + y, column = blockIdx.x * kTile + x;
  float sum = 0;
  for (int start = 0; start < n; start += kTile) {
    left[y][x] = a[row * n + start + x];
    right[y][x] = b[(start + y) * n + column];
    __syncthreads();
#pragma unroll 4
    for (int k = 0; k < kTile; ++k) {
      sum += left[y][k] * right[k][x];  // @hot tiled_product
    }
    __syncthreads();
  }
  out[row * n + column] = sum;
}

__global__ void transpose(const float* in, float* out, size_t n) {
  __shared__ float tile[kTile][kTile + 1];
  const size_t left = blockIdx.x * kTile, top = blockIdx.y * kTile;
  for (unsigned y = threadIdx.y; y < kTile; y += blockDim.y) {
    tile[y][threadIdx.x] = in[(top + y) * n + left + threadIdx.x];  // @hot transpose
  }
  __syncthreads();
  for (unsigned y = threadIdx.y; y < kTile; y += blockDim.y)
    out[(left + y) * n + top + threadIdx.x] = tile[threadIdx.x][y];
}

__global__ void divergent(float* out, int n, int most) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  const float real = 3.0f * (i % n) / n - 2, imaginary = 3.0f * (i / n) / n - 1.5f;
  float x = 0, y = 0;
  int trips = 0;
  for (; trips < most && x * x + y * y < 4; ++trips) {
    const float next = x * x - y * y + real;  // @hot divergent
    y = 2 * x * y + imaginary;
    x = next;
  }
  out[i] = trips;
}

__global__ void hot_loop(float* out, long trips) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  unsigned state = i + 1;
  for (long trip = 0; trip < trips; ++trip) {
    state ^= state << 13;  // @hot hot_loop
    state ^= state >> 17;
    state ^= state << 5;
  }
  out[i] = state >> 8;
}

__global__ void n_body(const float4* bodies, float* out, int n) {
  __shared__ float4 near[kThreads];
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  const float4 own = bodies[i];
  float pull = 0;
  for (int start = 0; start < n; start += kThreads) {
    near[threadIdx.x] = bodies[start + threadIdx.x];
    __syncthreads();
    for (unsigned k = 0; k < blockDim.x; ++k) {
      const float dx = near[k].x - own.x, dy = near[k].y - own.y, dz = near[k].z - own.z;
      const float inverse = rsqrtf(dx * dx + dy * dy + dz * dz + 0.01f);  // @hot n_body
      pull += near[k].w * dx * inverse * inverse * inverse;
    }
    __syncthreads();
  }
  out[i] = pull;
}

__global__ void warp_scan(const float* in, float* out) {
  const size_t i = blockIdx.x * size_t{blockDim.x} + threadIdx.x;
  float sum = in[i];
  for (unsigned step = 1; step < 32; step *= 2) {
    const float below = __shfl_up_sync(~0U, sum, step);  // @hot warp_scan
    if (threadIdx.x % 32 >= step) sum += below;
  }
  out[i] = sum;
}

/// Its loop has a long body, so its polls cost little, and what is left is the cost of slicing.
__global__ void long_run(float* out, long trips) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  unsigned state = i + 1;
  for (long trip = 0; trip < trips; ++trip) {
#pragma unroll
    for (int round = 0; round < 32; ++round) {
      state ^= state << 13;
      state ^= state >> 17;
      state ^= state << 5;
    }
  }
  out[i] = state >> 8;
}

__global__ void make_input(float* in) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  in[i] = (i * 2654435761U >> 8) / 16777216.0f;
}

__global__ void add_up_bits(const unsigned* words, size_t n, unsigned* total) {
  unsigned sum = 0;
  for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
    sum += words[i] * (2 * i + 1);
  atomicAdd(total, sum);
}

/// Any one changed word changes it.
unsigned checksum(const float* array, size_t count) {
  unsigned *total = zeroed<unsigned>(1), sum = 0;
  add_up_bits<<<1024, kThreads>>>(reinterpret_cast<const unsigned*>(array), count, total);
  check(cudaMemcpy(&sum, total, sizeof sum, cudaMemcpyDeviceToHost));
  check(cudaFree(total));
  return sum;
}

void time_all(int runs, size_t elements) {
  float *in = zeroed<float>(kElements), *out = zeroed<float>(kElements);
  make_input<<<elements / kThreads, kThreads>>>(in);
  const auto measure = [&](const std::string& name, auto launch) {
    report(name.c_str(), median_seconds(runs, launch));
    report((name + " checksum").c_str(), checksum(out, elements));
  };
  const int blocks = elements / kThreads, full = resident_blocks(strided, kThreads);
  const int side = std::sqrt(elements), matrix = side / 8, picture = side / 4, bodies = 4 * side;
  measure("streaming", [&] { streaming<<<blocks, kThreads>>>(in, out); });
  measure("strided", [&] { strided<<<full, kThreads>>>(in, out, elements); });
  measure("reduction", [&] { reduction<<<blocks, kThreads>>>(in, out); });
  measure("tiled_product", [&] {
    tiled_product<<<dim3(matrix / kTile, matrix / kTile), dim3(kTile, kTile)>>>(in, in + matrix * matrix, out, matrix);
  });
  measure("transpose", [&] { transpose<<<dim3(side / kTile, side / kTile), dim3(kTile, 8)>>>(in, out, side); });
  measure("divergent", [&] { divergent<<<picture * picture / kThreads, kThreads>>>(out, picture, 1024); });
  measure("hot_loop", [&] { hot_loop<<<4096, kThreads>>>(out, side / 2); });
  measure("n_body", [&] { n_body<<<bodies / kThreads, kThreads>>>(reinterpret_cast<float4*>(in), out, bodies); });
  measure("warp_scan", [&] { warp_scan<<<blocks, kThreads>>>(in, out); });
}

/// One launch that fills the GPU so many times over, for some trips or else for about some seconds.
void time_long_kernel(int waves, double seconds, long trips) {
  constexpr long kTrialTrips = 1 << 12;
  const int blocks = waves * resident_blocks(long_run, kThreads);
  float* out = zeroed<float>(blocks * kThreads);
  const auto launch = [&](long count) { long_run<<<blocks, kThreads>>>(out, count); };
  if (trips == 0) trips = kTrialTrips * seconds / median_seconds(1, [&] { launch(kTrialTrips); });
  report("trips", trips);
  report("seconds", seconds_for([&] { launch(trips); }));
  report("checksum", checksum(out, blocks * kThreads));
}

int main(int count, char** words) {
  const std::string mode = count > 1 ? words[1] : "";
  if (mode == "all" && count == 4) {
    time_all(std::atoi(words[2]), kElements >> 2 * std::atoi(words[3]));
  } else if (mode == "long" && count == 5) {
    time_long_kernel(std::atoi(words[2]), std::atof(words[3]), std::atol(words[4]));
  } else {
    usage("kernels all RUNS QUARTERINGS | kernels long WAVES SECONDS TRIPS");
  }
}
