// One kernel for each row of matrix.inc. A block is one warp. It reads three tiles, A, B and C, and writes one.
#include <mma.h>

using namespace nvcuda::wmma;
using u64 = unsigned long long;

// A tile holds eight 64-bit registers for each lane. Narrower instructions take the low half of each.
constexpr int kRegisters = 8, kTile = 32 * kRegisters;

#define KERNEL(name, first_sm, ...)                          \
  extern "C" __global__ void name(const u64* in, u64* out) { \
    in += 3 * kTile * blockIdx.x;                            \
    out += kTile * blockIdx.x;                               \
    SINCE_SM##first_sm(__VA_ARGS__)                          \
  }
#define SINCE_SM75(...) __VA_ARGS__
#if __CUDA_ARCH__ >= 800
#define SINCE_SM80(...) __VA_ARGS__
#else
#define SINCE_SM80(...)
#endif
#if __CUDA_ARCH__ >= 900
#define SINCE_SM90(...) __VA_ARGS__
#else
#define SINCE_SM90(...)
#endif

template <typename T>
struct Registers {
  T values[kRegisters];

  __device__ explicit Registers(const u64* tile) {
    for (int i = 0; i < kRegisters; ++i) values[i] = *reinterpret_cast<const T*>(&tile[32 * i + threadIdx.x]);
  }
  __device__ void store(u64* tile) const {
    for (int i = 0; i < kRegisters; ++i) *reinterpret_cast<T*>(&tile[32 * i + threadIdx.x]) = values[i];
  }
};

#define FOUR(constraint, x) constraint((x)[0]), constraint((x)[1]), constraint((x)[2]), constraint((x)[3])
#define EIGHT(constraint, x) FOUR(constraint, x), FOUR(constraint, x + 4)
#define C1 "{%0}"
#define C2 "{%0, %1}"
#define C4 "{%0, %1, %2, %3}"
#define C8 "{%0, %1, %2, %3, %4, %5, %6, %7}"
#define A1 "{%8}"
#define A2 "{%8, %9}"
#define A4 "{%8, %9, %10, %11}"
#define A8 "{%8, %9, %10, %11, %12, %13, %14, %15}"
#define B1 "{%16}"
#define B2 "{%16, %17}"
#define B4 "{%16, %17, %18, %19}"
#define ROW "[%8]"

#define PRODUCT(T, constraint, instruction, C, A, B, ...)            \
  Registers<T> all_a(in), all_b(in + kTile), all_c(in + 2 * kTile);  \
  T *a = all_a.values, *b = all_b.values, *c = all_c.values;         \
  __VA_ARGS__;                                                       \
  asm("mma.sync.aligned." instruction " " C ", " A ", " B ", " C ";" \
      : EIGHT("+" constraint, c)                                     \
      : EIGHT(constraint, a), FOUR(constraint, b));                  \
  all_c.store(out);

#define MMA(name, first_sm, format, accumulator, instruction, C, A, B, ...) \
  KERNEL(name, first_sm, PRODUCT(unsigned, "r", instruction, C, A, B, __VA_ARGS__))
#define DMMA(name, first_sm, shape, rounding, C, A, B, ...) \
  KERNEL(name, first_sm, PRODUCT(double, "d", shape ".row.col.f64.f64.f64.f64" rounding, C, A, B, __VA_ARGS__))

__device__ __forceinline__ void negate(unsigned& bits) { bits = __float_as_uint(-__uint_as_float(bits)); }

__device__ void copy(u64* to, const u64* from, int count) {
  __syncwarp();
  for (int i = threadIdx.x; i < count; i += 32) to[i] = from[i];
  __syncwarp();
}

// A and B come from shared memory, where the compiler can use ldmatrix.
template <int M, int N, int K, typename T, typename LayoutA, typename LayoutB, typename Accumulator>
__device__ __forceinline__ void multiply_fragments(const u64* in, u64* out, layout_t layout) {
  __shared__ __align__(32) u64 tiles[2 * kTile];
  copy(tiles, in, 2 * kTile);
  fragment<matrix_a, M, N, K, T, LayoutA> a;
  fragment<matrix_b, M, N, K, T, LayoutB> b;
  fragment<accumulator, M, N, K, Accumulator> c;
  using Stored = typename helper_traits<T>::storage_element_type;
  constexpr int kStride = M == N ? 16 : 32;
  load_matrix_sync(a, reinterpret_cast<const Stored*>(tiles), kStride);
  load_matrix_sync(b, reinterpret_cast<const Stored*>(tiles + kTile), kStride);
  const int stride = layout == mem_row_major ? N : M;
  load_matrix_sync(c, reinterpret_cast<const Accumulator*>(in + 2 * kTile), stride, layout);
  mma_sync(c, a, b, c);
  store_matrix_sync(reinterpret_cast<Accumulator*>(out), c, stride, layout);
}

#define WMMA(name, first_sm, format, accumulator, m, n, k, T, layout_a, layout_b, Accumulator, layout_c) \
  KERNEL(name, first_sm, multiply_fragments<m, n, k, T, layout_a, layout_b, Accumulator>(in, out, layout_c);)

// Each lane names another row of a tile in shared memory. The result mixes that tile with the registers.
#define MOVE(name, first_sm, instruction)                                                                   \
  KERNEL(name, first_sm, __shared__ __align__(16) u64 tile[kTile]; copy(tile, in, kTile);                   \
         Registers<unsigned> c(in + 2 * kTile);                                                             \
         const unsigned row = __cvta_generic_to_shared(&tile[2 * ((threadIdx.x * 37 + blockIdx.x) % 128)]); \
         asm volatile(instruction ";"                                                                       \
                      : EIGHT("+r", c.values)                                                               \
                      : "r"(row)                                                                            \
                      : "memory");                                                                          \
         __syncwarp();                                                                                      \
         for (int i = 0; i < kRegisters; ++i) out[32 * i + threadIdx.x] = tile[32 * i + threadIdx.x] ^ c.values[i];)

#include "matrix.inc"
