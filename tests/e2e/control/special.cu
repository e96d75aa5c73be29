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

// Warp 0 waits for warp 1 at a named barrier, and then block 0 for block 1 by spinning.
extern "C" __global__ void relay(volatile int* out) {
  __shared__ int cells[32];
  if (threadIdx.x >= 32) {
    for (int i = 0; i < 50; ++i) cells[threadIdx.x - 32] = out[2 + i] + i;
    asm volatile("bar.arrive 1, 64;" ::: "memory");
    return;
  }
  asm volatile("bar.sync 1, 64;" ::: "memory");
  if (threadIdx.x != 0) return;
  if (blockIdx.x == 1) {
    for (int i = 0; i < 500; ++i) out[60] += 1;
    out[1] = cells[5];
    return;
  }
  int heard = 0;
  while ((heard = out[1]) == 0) continue;
  out[0] = heard + cells[6];  // @relay_heard
}
