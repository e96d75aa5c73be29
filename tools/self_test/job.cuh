// What the self-test's kernels share. Each is free of races, reads 256 random words, and adds to `out`, so that a
// thread which runs twice shows.
#pragma once

struct Job {
  const unsigned* in;
  unsigned* out;
};

#define INPUT(index) job.in[(index)&255]
#define THREAD (blockIdx.x * blockDim.x + threadIdx.x)
#define KERNEL(name) extern "C" __global__ void name(const __grid_constant__ Job job)
