#include <cuda_fp16.h>
#include <mma.h>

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

// For the two products on tensor cores: C is 32 by 32, each block has 16 of its rows, and each warp 16 by 16 of those.
struct __align__(32) GemmTiles {
  __half a[16][16], b[16][32];

  __device__ void load(const float* all_a, const float* all_b, int depth, int k) {
    __syncthreads();
    for (int i = threadIdx.x; i < 16 * 16; i += blockDim.x) {
      a[i / 16][i % 16] = __float2half(all_a[(16 * blockIdx.x + i / 16) * depth + k + i % 16]);
    }
    for (int i = threadIdx.x; i < 16 * 32; i += blockDim.x) b[i / 32][i % 32] = __float2half(all_b[32 * k + i]);
    __syncthreads();
  }
};

KERNEL wmma_gemm(const float* a, const float* b, float* c, int depth) {
  using namespace nvcuda::wmma;
  __shared__ GemmTiles tiles;
  const int column = threadIdx.x / 32 * 16;
  fragment<matrix_a, 16, 16, 16, __half, row_major> part_of_a;
  fragment<matrix_b, 16, 16, 16, __half, row_major> part_of_b;
  fragment<accumulator, 16, 16, 16, float> sum;
  fill_fragment(sum, 0.0f);
  for (int k = 0; k < depth; k += 16) {
    tiles.load(a, b, depth, k);
    load_matrix_sync(part_of_a, &tiles.a[0][0], 16);
    load_matrix_sync(part_of_b, &tiles.b[0][column], 32);
    mma_sync(sum, part_of_a, part_of_b, sum);
  }
  store_matrix_sync(&c[16 * blockIdx.x * 32 + column], sum, 32, mem_row_major);
}

KERNEL mma_gemm(const float* a, const float* b, float* c, int depth) {
  __shared__ GemmTiles tiles;
  const int lane = threadIdx.x % 32, column = threadIdx.x / 32 * 16;
  float sum[2][4] = {};
  for (int k = 0; k < depth; k += 16) {
    tiles.load(a, b, depth, k);
    // The quarters of each tile: upper left, lower left, upper right, lower right.
    unsigned x[4], y[4];
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(x[0]), "=r"(x[1]), "=r"(x[2]), "=r"(x[3])
                 : "l"(&tiles.a[lane % 16][lane / 16 * 8])
                 : "memory");
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(y[0]), "=r"(y[1]), "=r"(y[2]), "=r"(y[3])
                 : "l"(&tiles.b[lane % 16][column + lane / 16 * 8])
                 : "memory");
    for (int i = 0; i < 4; ++i) {
      float* d = sum[i / 2];
      asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
          : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
          : "r"(x[i % 2 * 2]), "r"(x[i % 2 * 2 + 1]), "r"(y[i]));
    }
  }
  c += (16 * blockIdx.x + lane / 4) * 32 + column + lane % 4 * 2;
  for (int i = 0; i < 8; ++i) c[i / 2 % 2 * 8 * 32 + i / 4 * 8 + i % 2] = sum[i / 4][i % 4];
}
