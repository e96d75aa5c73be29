// What the corpus's kernels share. Each is deterministic and free of races, reads 4,096 random words from `in`, and
// adds to `out`, so that a thread which runs twice shows.
#pragma once

#define KERNEL(name) extern "C" __global__ void name(const unsigned* in, unsigned* out, int n)

// Macros, not functions: under -G every call adds instructions, and `verify` stops at each one.
#define THREAD (blockIdx.x * blockDim.x + threadIdx.x)
#define LANE (threadIdx.x & 31)
#define INPUT(index) in[(index)&4095]

constexpr unsigned kFullWarp = 0xffffffff;
