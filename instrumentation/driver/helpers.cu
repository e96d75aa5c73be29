// Takes the place of a launch that has already run under the debugger.
extern "C" __global__ void nothing() {}

extern "C" __global__ void mark(unsigned* flag) { *flag = 1; }

// Fills the registers, the stack and the shared memory that it is given.
extern "C" __global__ void __launch_bounds__(1024) dirty(unsigned shared_words, unsigned seed) {
  constexpr unsigned kRegisters = 52, kStackWords = 64;
  extern __shared__ unsigned shared[];
  volatile unsigned stack[kStackWords];
  unsigned held[kRegisters];
  for (unsigned i = threadIdx.x; i < shared_words; i += blockDim.x) shared[i] = seed * (i + 1);
  for (unsigned i = 0; i < kStackWords; ++i) stack[(i + seed) % kStackWords] = seed + i;
#pragma unroll
  for (unsigned i = 0; i < kRegisters; ++i) held[i] = stack[i];
  __syncthreads();
#pragma unroll
  for (unsigned i = 0; i < kRegisters; ++i) stack[kStackWords - 1 - i] = held[i];
}
