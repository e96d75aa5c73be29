// One kernel for each list of expressions. Thread i evaluates them all on operands i, and writes column i of a table.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>

using u64 = unsigned long long;
using i64 = long long;

template <typename To, typename From>
__device__ __forceinline__ To as(From from) {
  union Both {
    __device__ Both() : all(0) {}
    u64 all;
    From from;
    To to;
  } both;
  both.from = from;
  return both.to;
}

#define PTX(type, text, ...)           \
  ({                                   \
    unsigned r;                        \
    asm(text : "=r"(r) : __VA_ARGS__); \
    as<type>(r);                       \
  })
#define BITS(x) "r"(as<unsigned>(x))
#define PTX1(op, x) PTX(decltype(x), op " %0, %1;", BITS(x))
#define PTX2(op, x, y) PTX(decltype(x), op " %0, %1, %2;", BITS(x), BITS(y))
#define PTX3(op, x, y, z) PTX(decltype(x), op " %0, %1, %2, %3;", BITS(x), BITS(y), BITS(z))
#define PTX_SHIFT64(op, x, y)                          \
  ({                                                   \
    u64 r;                                             \
    asm(op " %0, %1, %2;" : "=l"(r) : "l"(x), "r"(y)); \
    r;                                                 \
  })
#define CONVERT(op, type, to, x, from)        \
  ({                                          \
    type r;                                   \
    asm(op " %0, %1;" : "=" to(r) : from(x)); \
    r;                                        \
  })

// For what earlier architectures lack.
#if __CUDA_ARCH__ >= 800
#define SINCE_SM80(...) __VA_ARGS__
#else
#define SINCE_SM80(...) 0
#endif
#if __CUDA_ARCH__ >= 860
#define SINCE_SM86(...) __VA_ARGS__
#else
#define SINCE_SM86(...) 0
#endif
#if __CUDA_ARCH__ >= 890
#define SINCE_SM89(...) __VA_ARGS__
#else
#define SINCE_SM89(...) 0
#endif
#if __CUDA_ARCH__ >= 900
#define SINCE_SM90(...) __VA_ARGS__
#else
#define SINCE_SM90(...) 0
#endif

#define FAMILY(name) extern "C" __global__ void name(const u64* __restrict__ in, u64* out, unsigned n)
#define OPERANDS                                                             \
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;                  \
  [[maybe_unused]] const u64 la = in[i], lb = in[n + i], lc = in[2 * n + i]; \
  out += i;
#define OP(...)                \
  *out = as<u64>(__VA_ARGS__); \
  out += n;
// Two rows: what the operation leaves in global memory, then in shared memory. Its result is folded into both.
#define ATOMIC_AT(place, start, ...)                      \
  {                                                       \
    auto* p = reinterpret_cast<decltype(+start)*>(place); \
    *p = start;                                           \
    const auto before = __VA_ARGS__;                      \
    OP(as<u64>(*p) ^ as<u64>(before) ^ as<u64>(start))    \
  }
#define ATOMIC(start, ...) ATOMIC_AT(out, start, __VA_ARGS__) ATOMIC_AT(&cells[threadIdx.x], start, __VA_ARGS__)

FAMILY(integer) {
  OPERANDS
  unsigned a = la, b = lb, c = lc;
  const int sa = a, sb = b, sc = c;
  const i64 sla = la, slb = lb;
#include "integer.inc"
}

FAMILY(single) {
  OPERANDS
  float a = as<float>(la), b = as<float>(lb), c = as<float>(lc);
  const int ia = la;
#include "single.inc"
}

FAMILY(double_precision) {
  OPERANDS
  const double a = as<double>(la), b = as<double>(lb), c = as<double>(lc);
#include "double.inc"
}

FAMILY(half_precision) {
  OPERANDS
  unsigned ia = la, ib = lb, ic = lc;
  const auto a = as<__half2>(ia), b = as<__half2>(ib), c = as<__half2>(ic);
  const auto x = as<__nv_bfloat162>(ia), y = as<__nv_bfloat162>(ib), z = as<__nv_bfloat162>(ic);
#include "half.inc"
}

FAMILY(narrow) {
  OPERANDS
  // A prefetch changes nothing.
  asm volatile("prefetch.global.L1 [%0]; prefetch.global.L2 [%0 + 8];" ::"l"(in + i));
  [[maybe_unused]] unsigned a = la, b = lb;
#include "narrow.inc"
}

__device__ u64 match_all(unsigned value) {
  int same = 0;
  const unsigned lanes = __match_all_sync(~0u, value, &same);
  return u64(same) << 32 | lanes;
}

FAMILY(warp) {
  __shared__ u64 cells[128];
  OPERANDS
  const unsigned a = la, b = lb, c = lc;
  const float f = as<float>(a), g = as<float>(b);
  const double d = as<double>(la), e = as<double>(lb);
#include "warp.inc"
}

FAMILY(uniform) {
  out += blockIdx.x * blockDim.x + threadIdx.x;
  const unsigned a = (blockIdx.x + n) * 0x9e3779b9u, b = blockIdx.x * 0x85ebca6bu;
  const int sa = a, sb = b;
  const u64 la = u64(a) * b, lb = i64(sb) * 77;
  const float f = sa * 1e-8f, g = b * 1e-9f;
#include "uniform.inc"
}

FAMILY(approximate) {
  OPERANDS
  float a = as<float>(la), b = as<float>(lb);
  const double d = as<float>(lc);
#include "approximate.inc"
}
