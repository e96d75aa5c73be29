// Kernels whose breakpoints must move, be left out or be refused, and one whose threads wait for each other.

extern "C" __global__ void counts(int* out) {
  const int odd = __syncthreads_count(threadIdx.x & 1);
  out[threadIdx.x] = odd + threadIdx.x;
}

extern "C" __global__ void shuffles(int* out, unsigned mask) {
  out[threadIdx.x] = __shfl_xor_sync(mask, out[threadIdx.x], 1);
}

extern "C" __global__ void steers_graph(int* out) {
  if (out[threadIdx.x] < 0) cudaGraphSetConditional(0, 1);
  out[threadIdx.x] = threadIdx.x;  // @steered_store
}

extern "C" __global__ void lambda(int* out, int by) {
  const auto scaled = [=](int x) {
    return x * by;  // @lambda_body
  };
  out[threadIdx.x] = scaled(threadIdx.x);
}

extern "C" __global__ void latecomers(volatile int* out) {
  if (threadIdx.x < 16) {
    while (out[threadIdx.x] < 1000) out[threadIdx.x] += 1;
    out[threadIdx.x] += 1;  // @late_done
  }
  __syncwarp();
  __syncthreads();  // @late_barrier
  out[threadIdx.x] += 1;
}
