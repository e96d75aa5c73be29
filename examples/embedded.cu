// A program that links the library and debugs its own kernel: it prints a variable whenever a condition holds.

#include <cstdio>
#include <warpstop/warpstop.hpp>

__global__ void collatz(int* steps) {
  int count = 0;
  for (int n = threadIdx.x + 1; n != 1; ++count) n = n % 2 == 0 ? n / 2 : 3 * n + 1;
  steps[threadIdx.x] = count;
}

int main() {
  warpstop::set_breakpoint("embedded.cu:9 if count == 111");
  const auto show = [](const warpstop::Output&) {
    std::printf("%s", warpstop::command("print threadIdx.x + 1").text.c_str());
  };
  warpstop::on_stop(show);

  int* steps = nullptr;
  if (cudaMalloc(&steps, 32 * sizeof(int)) == cudaSuccess) collatz<<<1, 32>>>(steps);
  const cudaError_t error = cudaDeviceSynchronize();
  std::printf("%s\n", cudaGetErrorString(error));
  return error == cudaSuccess ? 0 : 1;
}
