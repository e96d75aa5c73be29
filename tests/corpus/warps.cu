// Warp-wide operations, and the state that a warp's lanes share.
#include "corpus.cuh"

// sm_75 has no instruction for these.
#if __CUDA_ARCH__ < 800
template <typename F>
__device__ unsigned fold_lanes(unsigned lanes, unsigned value, F fold) {
  unsigned result = 0;
  for (unsigned left = lanes; left != 0; left &= left - 1) {
    result = fold(result, __shfl_sync(lanes, value, __ffs(left) - 1));
  }
  return result;
}
#define __reduce_add_sync(lanes, value) fold_lanes(lanes, value, [](unsigned a, unsigned b) { return a + b; })
#define __reduce_max_sync(lanes, value) fold_lanes(lanes, value, [](unsigned a, unsigned b) { return max(a, b); })
#endif

KERNEL(masked_shuffles) {
  unsigned v = in[THREAD];
  if (LANE % 4 < 2) {
    constexpr unsigned kLowPairs = 0x33333333;
    v += __shfl_xor_sync(kLowPairs, v, 1);
    if (v & 4) v ^= INPUT(v >> 3);
    __syncwarp(kLowPairs);
    v += __shfl_xor_sync(kLowPairs, v, 8);
  } else {
    v = INPUT(v);
  }
  out[THREAD] += v;
}

KERNEL(computed_masks) {
  unsigned v = in[THREAD];
  const unsigned odd = __ballot_sync(kFullWarp, v & 1);
  const unsigned peers = v & 1 ? odd : ~odd;
  if (v & 2) v += INPUT(v) << 1;
  v += __shfl_sync(peers, v, __ffs(peers) - 1);
  out[THREAD] += v + __reduce_add_sync(peers, v);
}

KERNEL(votes_and_matches) {
  const unsigned v = in[THREAD];
  const unsigned alike = __match_any_sync(kFullWarp, v & 3);
  const unsigned votes = __any_sync(kFullWarp, v % 64 == 0) + 2 * __all_sync(kFullWarp, v % 32 != 0);
  out[THREAD] += alike + votes + __reduce_max_sync(kFullWarp, v);
}

KERNEL(syncwarp_from_two_branches) {
  __shared__ unsigned words[64];
  unsigned v = in[THREAD];
  if (v & 1) {
    words[threadIdx.x] = INPUT(v >> 1);
    __syncwarp();
    v += words[threadIdx.x ^ 1];
  } else {
    words[threadIdx.x] = v * 3;
    __syncwarp();
    v ^= INPUT(words[threadIdx.x ^ 6]);
  }
  out[THREAD] += v;
}

KERNEL(shuffle_from_two_branches) {
  unsigned v = in[THREAD];
  if (v & 1) {
    v = INPUT(v >> 1);
    v += __shfl_xor_sync(kFullWarp, v, 7);
  } else {
    v *= 5;
    v = INPUT(v ^ __shfl_xor_sync(kFullWarp, v, 7));
  }
  out[THREAD] += v;
}

__constant__ unsigned left_factors[4] = {3, 5, 7, 11}, right_factors[4] = {13, 17, 19, 23};

// Each side loads other constants into the same uniform registers.
KERNEL(uniforms_in_sibling_paths) {
  unsigned v = in[THREAD];
  if (v & 1) {
#pragma unroll 1
    for (unsigned k = 0; k <= (v >> 30 & 1); ++k) v = INPUT(v * left_factors[0] + left_factors[1]) ^ left_factors[2];
    out[THREAD] += v * left_factors[3];
  } else {
#pragma unroll 1
    for (unsigned k = v >> 30; k < 4; k += 2)
      v = (INPUT(v + right_factors[0]) ^ right_factors[1]) * right_factors[2] + n;
    out[THREAD + 64] += v - right_factors[3];
  }
}

// The loop's counter and the seed are the same in all lanes, and live while lanes wait for each other.
KERNEL(uniforms_across_waits) {
  __shared__ unsigned words[64];
  unsigned v = in[THREAD], seed = n + blockIdx.x;
#pragma unroll 1
  for (int round = 0; round < n; ++round) {
    seed = seed * 69069 + round;
    words[threadIdx.x] = v ^ seed;
    __syncthreads();
    v = words[63 - threadIdx.x];
#pragma unroll 1
    while ((v & 3) == 0) v = INPUT(v + seed) + (v >> 2) + 1;
    __syncthreads();
  }
  out[THREAD] += v + seed;
}

// In a run of loads or shuffles, only the last has a scoreboard.
KERNEL(run_of_shared_loads) {
  __shared__ unsigned words[320];
  for (unsigned k = threadIdx.x; k < 320; k += 64) words[k] = in[k + blockIdx.x];
  __syncthreads();
  const unsigned* p = words + threadIdx.x;
  out[THREAD] += (p[1] ^ p[33] ^ p[66]) + (p[99] ^ p[132] ^ p[165]) * (p[198] ^ p[231] ^ p[255]);
}

KERNEL(run_of_shuffles) {
  const unsigned v = in[THREAD];
  const unsigned a = __shfl_xor_sync(kFullWarp, v, 1), b = __shfl_xor_sync(kFullWarp, v, 2);
  const unsigned c = __shfl_xor_sync(kFullWarp, v, 4), d = __shfl_xor_sync(kFullWarp, v, 8);
  const unsigned e = __shfl_xor_sync(kFullWarp, v, 16), f = __shfl_xor_sync(kFullWarp, v, 31);
  out[THREAD] += (a ^ b ^ c) * (d ^ e ^ f);
}
