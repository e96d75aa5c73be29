// Kernels with one bug each, for the manual's transcripts.

// Reads one element too many.
__global__ void differences(const float* in, float* out, int count) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) out[i] = in[i + 1] - in[i];
}

// Waits for a flag that only thread 64 would set, in a block of 64 threads.
__global__ void handshake(volatile int* flag) {
  if (threadIdx.x == blockDim.x) *flag = 1;
  if (threadIdx.x == 0) {
    while (*flag == 0) continue;
  }
  __syncthreads();
}

// Lacks a __syncthreads() between the two lines that use `tile`.
__global__ void mirror(const float* in, float* out) {
  __shared__ float tile[128];
  tile[threadIdx.x] = in[threadIdx.x];
  out[threadIdx.x] = tile[127 - threadIdx.x];
}
