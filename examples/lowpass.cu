// Designs a low-pass filter, one tap for each thread. The taps should add up to a gain of 1, but the gain comes out as
// NaN. `make demo` finds out why.

constexpr float kPi = 3.14159265f;

__device__ float sinc(float x) { return __sinf(kPi * x) / (kPi * x); }

__global__ void lowpass(float* taps, float* gain, int count, float cutoff) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= count) return;
  const int offset = i - count / 2;
  const float window = 0.5f + 0.5f * __cosf(2 * kPi * offset / count);
  float tap = 2 * cutoff * sinc(2 * cutoff * offset) * window;
  taps[i] = tap;
  atomicAdd(gain, tap);
}

#include <cstdio>

int main() {
  constexpr int kTaps = 255;
  float* memory = nullptr;  // the taps, and then their sum
  cudaError_t error = cudaMallocManaged(&memory, (kTaps + 1) * sizeof(float));
  if (error == cudaSuccess) {
    memory[kTaps] = 0;
    lowpass<<<4, 64>>>(memory, &memory[kTaps], kTaps, 0.125f);
    error = cudaDeviceSynchronize();
  }
  if (error == cudaSuccess) std::printf("The gain is %.3f.\n", memory[kTaps]);
  if (error != cudaSuccess) std::fprintf(stderr, "CUDA failed: %s\n", cudaGetErrorString(error));
  return error == cudaSuccess ? 0 : 1;
}
