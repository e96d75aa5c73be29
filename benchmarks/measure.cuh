// What the benchmark's CUDA programs share. They print their findings as JSON objects, one a line, as the CLI does.

#pragma once

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <vector>

inline void check(cudaError_t result) {
  if (result == cudaSuccess) return;
  std::fprintf(stderr, "CUDA failed: %s\n", cudaGetErrorString(result));
  std::exit(1);
}

inline void report(const char* name, double value) {
  std::printf("{\"type\":\"finding\",\"name\":\"%s\",\"value\":%.17g}\n", name, value);
  std::fflush(stdout);
}

template <typename T>
T* zeroed(size_t count) {
  T* array = nullptr;
  check(cudaMalloc(&array, count * sizeof(T)));
  check(cudaMemset(array, 0, count * sizeof(T)));
  return array;
}

/// The time that a program sees: from before its call until the GPU has finished.
template <typename Work>
double seconds_for(Work work) {
  check(cudaDeviceSynchronize());
  const auto start = std::chrono::steady_clock::now();
  work();
  check(cudaGetLastError());
  check(cudaDeviceSynchronize());
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// The first run is not counted: it loads the kernel.
template <typename Work>
double median_seconds(int runs, Work work) {
  seconds_for(work);
  std::vector<double> times;
  for (int run = 0; run < runs; ++run) times.push_back(seconds_for(work));
  std::sort(times.begin(), times.end());
  return times[times.size() / 2];
}

inline double resident_bytes() {
  long pages = 0;
  FILE* file = std::fopen("/proc/self/statm", "r");
  if (file == nullptr || std::fscanf(file, "%*d %ld", &pages) != 1) std::abort();
  std::fclose(file);
  return static_cast<double>(pages) * getpagesize();
}

inline int multiprocessors() {
  int count = 0;
  check(cudaDeviceGetAttribute(&count, cudaDevAttrMultiProcessorCount, 0));
  return count;
}

/// How many blocks the whole GPU holds at once.
template <typename Kernel>
int resident_blocks(Kernel kernel, int threads, size_t shared = 0) {
  int each = 0;
  check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&each, kernel, threads, shared));
  return each * multiprocessors();
}

[[noreturn]] inline void usage(const char* text) {
  std::fprintf(stderr, "usage: %s\n", text);
  std::exit(2);
}
