#include "kernel.cuh"

__constant__ float filter[5];

KERNEL convolve(const float* in, float* out, int n) {
  __shared__ float window[64 + 4];
  for (int i = threadIdx.x; i < 64 + 4; i += blockDim.x) {
    const int from = blockIdx.x * 64 + i - 2;
    window[i] = from >= 0 && from < n ? in[from] : 0;
  }
  __syncthreads();
  float sum = 0;
  for (int k = 0; k < 5; ++k) sum += filter[k] * window[threadIdx.x + k];
  out[global_x()] = sum;
}

KERNEL heat_step(const double* in, double* out, int n) {
  const int x = global_x(), y = global_y(), z = blockIdx.z * blockDim.z + threadIdx.z, i = (z * n + y) * n + x;
  if (min(x, min(y, z)) == 0 || max(x, max(y, z)) == n - 1) return;
  out[i] = in[i] + 0.125 * (in[i - 1] + in[i + 1] + in[i - n] + in[i + n] + in[i - n * n] + in[i + n * n] - 6 * in[i]);
}

KERNEL grayscale(const uchar4* in, uint8_t* out) {
  const uchar4 pixel = in[global_x()];
  out[global_x()] = 0.25f * pixel.x + 0.625f * pixel.y + 0.125f * pixel.z;
}

KERNEL sobel(const uint8_t* in, uint8_t* out, int n) {
  const auto at = [&](int dx, int dy) {
    return in[min(max(global_y() + dy, 0), n - 1) * n + min(max(global_x() + dx, 0), n - 1)];
  };
  const int across = at(1, -1) + 2 * at(1, 0) + at(1, 1) - at(-1, -1) - 2 * at(-1, 0) - at(-1, 1);
  const int down = at(-1, 1) + 2 * at(0, 1) + at(1, 1) - at(-1, -1) - 2 * at(0, -1) - at(1, -1);
  out[global_y() * n + global_x()] = min(255, (abs(across) + abs(down)) / 4);
}

KERNEL life(const bool* in, bool* out, int n) {
  int around = 0;
  for (int dy = -1; dy <= 1; ++dy) {
    for (int dx = -1; dx <= 1; ++dx) around += in[(global_y() + dy + n) % n * n + (global_x() + dx + n) % n];
  }
  const int i = global_y() * n + global_x();
  out[i] = around == 3 || (around == 4 && in[i]);
}

KERNEL mandelbrot(int* steps, int n) {
  const float cx = 3.0f * global_x() / n - 2, cy = 3.0f * global_y() / n - 1.5f;
  int step = 0;
  for (float x = 0, y = 0; step < 40 && fmaf(x, x, y * y) < 4; ++step) {
    const float next = fmaf(x, x, fmaf(-y, y, cx));
    y = fmaf(2 * x, y, cy);
    x = next;
  }
  steps[global_y() * n + global_x()] = step;
}

KERNEL n_body(const float4* bodies, float3* accelerations, int n) {
  extern __shared__ float4 tile[];
  const float4 me = bodies[global_x()];
  float3 sum{};
  for (int start = 0; start < n; start += blockDim.x) {
    tile[threadIdx.x] = bodies[start + threadIdx.x];
    __syncthreads();
    for (int j = 0; j < blockDim.x; ++j) {
      const float dx = tile[j].x - me.x, dy = tile[j].y - me.y, dz = tile[j].z - me.z;
      const float inverse = rsqrtf(dx * dx + dy * dy + dz * dz + 0.25f), pull = tile[j].w * inverse * inverse * inverse;
      sum = {sum.x + dx * pull, sum.y + dy * pull, sum.z + dz * pull};
    }
    __syncthreads();
  }
  accelerations[global_x()] = sum;
}

KERNEL black_scholes(const float* prices, float* calls, float strike, float rate, float volatility) {
  const auto normal = [](float x) { return 0.5f * erfcf(-x * 0.70710678f); };
  const float price = prices[global_x()], d = (logf(price / strike) + rate) / volatility + volatility / 2;
  calls[global_x()] = price * normal(d) - strike * expf(-rate) * normal(d - volatility);
}

// 64 points, by 32 threads.
KERNEL fft(const float2* in, float2* out) {
  __shared__ float2 points[64];
  for (int i = threadIdx.x; i < 64; i += 32) points[__brev(i) >> 26] = in[i];
  for (int half = 1; half < 64; half *= 2) {
    __syncthreads();
    const int k = threadIdx.x % half, i = threadIdx.x / half * 2 * half + k;
    float sine, cosine;
    sincosf(-3.14159265f * k / half, &sine, &cosine);
    const float2 a = points[i], b = points[i + half];
    const float2 turned{b.x * cosine - b.y * sine, b.x * sine + b.y * cosine};
    points[i] = {a.x + turned.x, a.y + turned.y};
    points[i + half] = {a.x - turned.x, a.y - turned.y};
  }
  __syncthreads();
  for (int i = threadIdx.x; i < 64; i += 32) out[i] = points[i];
}

KERNEL monte_carlo_pi(unsigned* inside, int throws) {
  uint64_t state = global_x();
  unsigned hits = 0;
  for (int i = 0; i < throws; ++i) {
    state = state * 6364136223846793005 + 1442695040888963407;
    const uint64_t x = state >> 48, y = state >> 32 & 0xffff;
    hits += x * x + y * y < uint64_t{1} << 32;
  }
  atomicAdd(inside, hits);
}

KERNEL nearest_centre(const float2* points, const float2* centres, int* labels, int k) {
  const float2 point = points[global_x()];
  float best = INFINITY;
  for (int i = 0; i < k; ++i) {
    const float distance = sqrtf(powf(point.x - centres[i].x, 2) + powf(point.y - centres[i].y, 2));
    if (distance >= best) continue;
    best = distance;
    labels[global_x()] = i;
  }
}

KERNEL floyd_warshall(int* distances, int n, int via) {
  int& direct = distances[global_y() * n + global_x()];
  direct = min(direct, distances[global_y() * n + via] + distances[via * n + global_x()]);
}

// Every vertex has two edges.
KERNEL breadth_first(const int2* edges, int* levels) {
  const int2 mine = edges[threadIdx.x];
  bool grew = true;
  for (int level = 0; __syncthreads_or(grew); ++level) {
    grew = levels[threadIdx.x] == level;
    if (!grew) continue;
    atomicCAS(&levels[mine.x], -1, level + 1);
    atomicCAS(&levels[mine.y], -1, level + 1);
  }
}

// Of two strings of 32 letters, one anti-diagonal at a time.
KERNEL edit_distance(const char* a, const char* b, int* distance) {
  __shared__ short cost[33][33];
  const int row = threadIdx.x + 1;
  cost[0][0] = 0;
  cost[row][0] = cost[0][row] = row;
  for (int diagonal = 2; diagonal <= 64; ++diagonal) {
    __syncthreads();
    const int column = diagonal - row;
    if (column < 1 || column > 32) continue;
    const int changed = cost[row - 1][column - 1] + (a[row - 1] != b[column - 1]);
    cost[row][column] = min(changed, min(cost[row - 1][column], cost[row][column - 1]) + 1);
  }
  if (row == 32) *distance = cost[32][32];
}

KERNEL power_modulo(const uint64_t* bases, uint64_t* out, uint64_t exponent, uint64_t modulus) {
  uint64_t result = 1;
  for (uint64_t base = bases[global_x()]; exponent != 0; exponent /= 2, base = base * base % modulus) {
    if (exponent % 2 != 0) result = result * base % modulus;
  }
  out[global_x()] = result;
}
