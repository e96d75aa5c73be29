// What a generated kernel may use. On the host, host.cpp gives CUDA's names their meaning.
#pragma once

constexpr unsigned kMostThreads = 96;
constexpr unsigned kInputWords = 1024;

// Macros, not functions: under -G every call adds instructions that test nothing new.
#define INPUT(index) in[(index) % kInputWords]
#define LANE (threadIdx.x & 31)
#define LANES_OF_WARP ((threadIdx.x | 31) < blockDim.x ? ~0U : (1U << blockDim.x % 32) - 1)

#ifndef __CUDACC__
#include <vector>

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): these are CUDA's names
#define __global__
#define __device__
#define __noinline__
#define __shared__ static  // one block runs at a time

struct HostIndex {
  unsigned x = 0;
};
extern HostIndex threadIdx, blockIdx, blockDim;

void __syncthreads();
unsigned __syncthreads_count(bool holds);
void __syncwarp(unsigned lanes);
unsigned __ballot_sync(unsigned lanes, bool holds);
unsigned __shfl_sync(unsigned lanes, unsigned value, unsigned from);
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

struct HostKernel {
  const char* name;
  void (*run)(const unsigned* in, unsigned* out);
  unsigned blocks, threads;
};
/// The generated file's kernels.
extern const std::vector<HostKernel> kHostKernels;
#endif
