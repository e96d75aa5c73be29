// Runs the kernel that the first argument names, in one block of as many threads as the second says.
#include <cstdlib>
#include <map>
#include <numeric>
#include <string>

#include "kernels.cu"

#define NAMED(kernel) \
  { #kernel, kernel }

int main(int argc, char** argv) {
  const std::map<std::string, void (*)(int*)> kernels = {
      NAMED(scalars), NAMED(loops),     NAMED(branches), NAMED(switches),  NAMED(aggregates), NAMED(pointers),
      NAMED(calls),   NAMED(recursion), NAMED(inlining), NAMED(templates), NAMED(barriers),   NAMED(scopes)};
  if (argc != 3) return 2;
  int values[256];
  std::iota(values, values + 256, 0);
  int* data = nullptr;
  cudaMalloc(&data, sizeof values);
  cudaMemcpy(data, values, sizeof values, cudaMemcpyHostToDevice);
  kernels.at(argv[1])<<<1, std::atoi(argv[2])>>>(data);
  return cudaDeviceSynchronize() == cudaSuccess ? 0 : 1;
}
