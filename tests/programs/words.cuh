#pragma once

#include <vector>

#include "modes.h"

/// Device memory that starts as first, first + 1 and so on.
class Words {
 public:
  explicit Words(size_t count, unsigned first = 0) : count_(count) {
    std::vector<unsigned> host(count);
    for (unsigned& word : host) word = first++;
    CHECK(cudaMalloc(&device_, bytes()));
    CHECK(cudaMemcpy(device_, host.data(), bytes(), cudaMemcpyHostToDevice));
    CHECK(cudaDeviceSynchronize());
  }
  ~Words() { cudaFree(device_); }
  Words(const Words&) = delete;

  unsigned* get() const { return device_; }
  size_t bytes() const { return count_ * sizeof(unsigned); }

  /// Waits for all work first.
  std::vector<unsigned> read() const {
    std::vector<unsigned> host(count_);
    CHECK(cudaGetLastError());
    CHECK(cudaDeviceSynchronize());
    CHECK(cudaMemcpy(host.data(), device_, bytes(), cudaMemcpyDeviceToHost));
    return host;
  }
  void print(const char* label) const { print_digest(label, read().data(), count_); }

 private:
  size_t count_;
  unsigned* device_ = nullptr;
};

/// A word of host memory that a running kernel sees.
inline volatile unsigned* mapped_flag() {
  unsigned* flag = nullptr;
  CHECK(cudaHostAlloc(&flag, sizeof *flag, cudaHostAllocMapped));
  *flag = 0;
  return flag;
}

__device__ inline unsigned long long nanoseconds() {
  unsigned long long now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}
