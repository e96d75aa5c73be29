#include <cuda_fp16.h>

#include "kernel.cuh"

constexpr int kTile = 16;

KERNEL vector_add(const float4* a, const float4* b, float4* sum, int n) {
  const int i = global_x();
  if (i < n) sum[i] = make_float4(a[i].x + b[i].x, a[i].y + b[i].y, a[i].z + b[i].z, a[i].w + b[i].w);
}

KERNEL saxpy(float a, const float* __restrict__ x, float* y, int n) {
  for (int i = global_x(); i < n; i += gridDim.x * blockDim.x) y[i] = a * x[i] + y[i];
}

KERNEL half_axpy(float a, const __half2* x, const __half2* y, float2* out) {
  const int i = global_x();
  out[i] = __half22float2(__hfma2(__float2half2_rn(a), x[i], y[i]));
}

KERNEL to_half(const float* in, __half* out) { out[global_x()] = __float2half(in[global_x()]); }

KERNEL dot_product(const double* a, const double* b, double* total, int n) {
  double sum = 0;
  for (int i = global_x(); i < n; i += gridDim.x * blockDim.x) sum += a[i] * b[i];
  sum = warp_sum(sum);
  if (threadIdx.x % warpSize == 0) atomicAdd(total, sum);
}

KERNEL matrix_vector(const float* a, const float* x, float* y, int columns) {
  const int row = global_x() / warpSize, lane = threadIdx.x % warpSize;
  float sum = 0;
  for (int column = lane; column < columns; column += warpSize) sum += a[row * columns + column] * x[column];
  sum = warp_sum(sum);
  if (lane == 0) y[row] = sum;
}

KERNEL naive_product(const float* a, const float* b, float* c, int n) {
  const int row = global_y(), column = global_x();
  if (row >= n || column >= n) return;
  float sum = 0;
  for (int k = 0; k < n; ++k) sum += a[row * n + k] * b[k * n + column];
  c[row * n + column] = sum;
}

KERNEL tiled_product(const float* a, const float* b, float* c, int n) {
  __shared__ float left[kTile][kTile], right[kTile][kTile];
  const int x = threadIdx.x, y = threadIdx.y, row = global_y(), column = global_x();
  float sum = 0;
  for (int start = 0; start < n; start += kTile) {
    left[y][x] = row < n && start + x < n ? a[row * n + start + x] : 0;
    right[y][x] = column < n && start + y < n ? b[(start + y) * n + column] : 0;
    __syncthreads();
    for (int k = 0; k < kTile; ++k) sum += left[y][k] * right[k][x];
    __syncthreads();
  }
  if (row < n && column < n) c[row * n + column] = sum;
}

// B is stored by columns, four bytes to a word.
KERNEL byte_product(const int* a, const int* b, int* c, int n) {
  int sum = 0;
  for (int k = 0; k < n / 4; ++k) sum = __dp4a(a[global_y() * n / 4 + k], b[global_x() * n / 4 + k], sum);
  c[global_y() * n + global_x()] = sum;
}

KERNEL transpose(const float* in, float* out, int width, int height) {
  __shared__ float tile[kTile][kTile + 1];
  if (global_x() < width && global_y() < height) tile[threadIdx.y][threadIdx.x] = in[global_y() * width + global_x()];
  __syncthreads();
  const int x = blockIdx.y * kTile + threadIdx.x, y = blockIdx.x * kTile + threadIdx.y;
  if (x < height && y < width) out[y * height + x] = tile[threadIdx.x][threadIdx.y];
}

KERNEL sparse_product(const int* starts, const short* columns, const float* values, const float* x, float* y) {
  const int row = global_x();
  float sum = 0;
  for (int at = starts[row]; at < starts[row + 1]; ++at) sum += values[at] * x[columns[at]];
  y[row] = sum;
}

// In place, by one block with a thread for each row.
KERNEL cholesky(double* a, int n) {
  const int row = threadIdx.x;
  for (int k = 0; k < n; ++k) {
    if (row == k) a[k * n + k] = sqrt(a[k * n + k]);
    __syncthreads();
    if (row > k) a[row * n + k] /= a[k * n + k];
    __syncthreads();
    for (int column = k + 1; column <= row; ++column) a[row * n + column] -= a[row * n + k] * a[column * n + k];
    __syncthreads();
  }
}

// A warp for each row.
KERNEL softmax(const float* in, float* out, int columns) {
  in += blockIdx.x * columns;
  out += blockIdx.x * columns;
  float highest = -INFINITY, sum = 0;
  for (int i = threadIdx.x; i < columns; i += warpSize) highest = fmaxf(highest, in[i]);
  for (int step = 16; step > 0; step /= 2) highest = fmaxf(highest, __shfl_xor_sync(kFullWarp, highest, step));
  for (int i = threadIdx.x; i < columns; i += warpSize) sum += __expf(in[i] - highest);
  sum = warp_sum(sum);
  for (int i = threadIdx.x; i < columns; i += warpSize) out[i] = __expf(in[i] - highest) / sum;
}

KERNEL layer_norm(const float* in, float* out) {
  const float value = in[global_x()], centred = value - warp_sum(value) / 32;
  out[global_x()] = centred * rsqrtf(warp_sum(centred * centred) / 32 + 1e-5f);
}

KERNEL gelu(const float* in, float* out) {
  const float x = in[global_x()];
  out[global_x()] = 0.5f * x * (1 + tanhf(0.7978845608f * (x + 0.044715f * x * x * x)));
}
