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
