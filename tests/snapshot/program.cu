// Usage: program blend OUT | pipeline | huge

#include <cstdio>
#include <cstring>
#include <numeric>
#include <vector>

#include "kernels.cu"

template <typename T>
T* upload(size_t count, T first, T step) {
  std::vector<T> values(count);
  for (size_t i = 0; i < count; ++i) values[i] = first + step * i;
  T* copy = nullptr;
  cudaMalloc(&copy, count * sizeof(T));
  cudaMemcpy(copy, values.data(), count * sizeof(T), cudaMemcpyHostToDevice);
  return copy;
}

// More blocks than a GPU holds at once, with inputs in pinned host memory and results in a memory pool.
void run_blend(const char* path) {
  int multiprocessors = 0;
  cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, 0);
  const size_t blocks = 40 * multiprocessors, count = 64 * blocks;
  unsigned *in = nullptr, *out = nullptr;
  cudaMallocHost(&in, 4 * count);
  std::iota(in, in + count, 0);
  cudaMallocAsync(&out, 4 * count, nullptr);
  cudaMemset(out, 0, 4 * count);
  const unsigned others[4] = {13, 17, 19, 23};
  cudaMemcpyToSymbol(primes, others, sizeof others);
  blend<<<blocks, 64>>>(in, out, {9, 3});
  std::vector<unsigned> results(count);
  cudaMemcpy(results.data(), out, 4 * count, cudaMemcpyDeviceToHost);
  FILE* file = std::fopen(path, "wb");
  std::fwrite(results.data(), 4, count, file);
  std::fclose(file);
}

// Its launches are numbered 0 to 3. Without fused multiply-adds the third differs, and if careless the second.
void run_pipeline() {
  int *numbers = upload(512, 0, 1), *reversed = upload(512, 0, 0);
  float *a = upload(512, 0.1F, 0.37F), *b = upload(512, 0.7F, 0.11F), *out = upload(512, 0.0F, 0.0F);
  reverse<<<16, 32>>>(numbers, reversed);
  reverse<<<4, 128>>>(reversed, numbers);
  multiply_add<<<4, 128>>>(a, b, out);
  multiply_add<<<4, 128>>>(out, b, a);
}

// What it writes does not compress.
__global__ void scramble(unsigned long long* words, size_t count) {
  for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {
    unsigned long long x = (i + 1) * 0x9e3779b97f4a7c15;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    words[i] = x ^ x >> 27;
  }
}

void run_huge() {
  constexpr size_t kWords = size_t{1} << 30;
  unsigned long long* words = nullptr;
  cudaMalloc(&words, 8 * kWords);
  scramble<<<1024, 256>>>(words, kWords);
  weigh<<<1, 32>>>(reinterpret_cast<float*>(words), upload(32, 0.0F, 0.0F), 0);
}

int main(int, char** words) {
  if (std::strcmp(words[1], "blend") == 0) run_blend(words[2]);
  if (std::strcmp(words[1], "pipeline") == 0) run_pipeline();
  if (std::strcmp(words[1], "huge") == 0) run_huge();
  return cudaDeviceSynchronize() == cudaSuccess && cudaGetLastError() == cudaSuccess ? 0 : 1;
}
