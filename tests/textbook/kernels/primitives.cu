#include <cooperative_groups.h>

#include "kernel.cuh"

namespace cg = cooperative_groups;

constexpr int kBlock = 128;

KERNEL tree_sum(const int* in, int* sums) {
  extern __shared__ int partial[];
  partial[threadIdx.x] = in[global_x()];
  for (int step = blockDim.x / 2; step > 0; step /= 2) {
    __syncthreads();
    if (threadIdx.x < step) partial[threadIdx.x] += partial[threadIdx.x + step];
  }
  if (threadIdx.x == 0) sums[blockIdx.x] = partial[0];
}

__device__ unsigned finished_blocks;

// The last block to finish adds up the others' sums.
KERNEL single_pass_sum(const int* in, volatile int* partial, int* total) {
#if __CUDA_ARCH__ >= 800
  const int sum = __reduce_add_sync(kFullWarp, in[global_x()]);
#else
  const int sum = warp_sum(in[global_x()]);
#endif
  bool last = false;
  if (threadIdx.x == 0) {
    partial[blockIdx.x] = sum;
    __threadfence();
    last = atomicInc(&finished_blocks, gridDim.x - 1) == gridDim.x - 1;
  }
  if (!__syncthreads_or(last)) return;
  const int all = warp_sum(threadIdx.x < gridDim.x ? partial[threadIdx.x] : 0);
  if (threadIdx.x == 0) *total = all;
}

KERNEL arg_max(const int* in, unsigned long long* best) {
  atomicMax(best, static_cast<unsigned long long>(in[global_x()]) << 32 | global_x());
}

KERNEL tile_sums(const int* in, int* sums) {
  const auto tile = cg::tiled_partition<8>(cg::this_thread_block());
  int value = in[global_x()];
  for (int step = tile.size() / 2; step > 0; step /= 2) value += tile.shfl_down(value, step);
  if (tile.thread_rank() == 0) sums[global_x() / 8] = value;
}

KERNEL doubling_scan(const int* in, int* out) {
  __shared__ int buffers[2][kBlock];
  int side = 0;
  buffers[side][threadIdx.x] = in[threadIdx.x];
  for (int step = 1; step < kBlock; step *= 2, side = 1 - side) {
    __syncthreads();
    const int* from = buffers[side];
    buffers[1 - side][threadIdx.x] = from[threadIdx.x] + (threadIdx.x >= step ? from[threadIdx.x - step] : 0);
  }
  out[threadIdx.x] = buffers[side][threadIdx.x];
}

// Up a tree and down again, with two elements a thread. The result is exclusive.
KERNEL sweeping_scan(const int* in, int* out) {
  __shared__ int tree[kBlock];
  const int t = threadIdx.x;
  for (int i = 2 * t; i < 2 * t + 2; ++i) tree[i] = in[i];
  for (int span = 1; span < kBlock; span *= 2) {
    __syncthreads();
    const int right = 2 * span * (t + 1) - 1;
    if (right < kBlock) tree[right] += tree[right - span];
  }
  if (t == 0) tree[kBlock - 1] = 0;
  for (int span = kBlock / 2; span > 0; span /= 2) {
    __syncthreads();
    const int right = 2 * span * (t + 1) - 1;
    if (right >= kBlock) continue;
    const int left = tree[right - span];
    tree[right - span] = tree[right];
    tree[right] += left;
  }
  __syncthreads();
  for (int i = 2 * t; i < 2 * t + 2; ++i) out[i] = tree[i];
}

// Each block waits for the total of those before it. Tickets, not block indexes, give the order.
KERNEL chained_scan(const int* in, int* out, int* ticket, volatile int* totals) {
  int turn = threadIdx.x == 0 ? atomicAdd(ticket, 1) : 0;
  turn = __shfl_sync(kFullWarp, turn, 0);
  int value = in[turn * 32 + threadIdx.x], before = 0;
  for (int step = 1; step < 32; step *= 2) {
    const int lower = __shfl_up_sync(kFullWarp, value, step);
    if (threadIdx.x >= step) value += lower;
  }
  if (threadIdx.x == 31) {
    while (turn > 0 && (before = totals[turn - 1]) < 0) __nanosleep(20);
    totals[turn] = before + value;
  }
  out[turn * 32 + threadIdx.x] = value + __shfl_sync(kFullWarp, before, 31);
}

KERNEL histogram(const uint8_t* in, unsigned* bins, int n) {
  __shared__ unsigned local[256];
  for (int bin = threadIdx.x; bin < 256; bin += blockDim.x) local[bin] = 0;
  __syncthreads();
  for (int i = global_x(); i < n; i += gridDim.x * blockDim.x) atomicAdd(&local[in[i]], 1);
  __syncthreads();
  for (int bin = threadIdx.x; bin < 256; bin += blockDim.x) atomicAdd(&bins[bin], local[bin]);
}

// One lane adds for all that have the same key.
KERNEL count_by_key(const int* keys, int* counts) {
  const int key = keys[global_x()];
  const unsigned peers = __match_any_sync(kFullWarp, key);
  if (threadIdx.x % 32 == __ffs(peers) - 1) atomicAdd(&counts[key], __popc(peers));
}

KERNEL compact_odd(const int* in, int* out, int* count) {
  const int value = in[global_x()];
  if (value % 2 == 0) return;
  const auto group = cg::coalesced_threads();
  const int start = group.thread_rank() == 0 ? atomicAdd(count, group.size()) : 0;
  out[group.shfl(start, 0) + group.thread_rank()] = value;
}

KERNEL bitonic_sort(int* data) {
  __shared__ int keys[kBlock];
  const unsigned t = threadIdx.x;
  keys[t] = data[t];
  for (unsigned size = 2; size <= kBlock; size *= 2) {
    for (unsigned step = size / 2; step > 0; step /= 2) {
      __syncthreads();
      const unsigned other = t ^ step;
      if (other < t || (keys[t] > keys[other]) != ((t & size) == 0)) continue;
      const int mine = keys[t];
      keys[t] = keys[other];
      keys[other] = mine;
    }
  }
  __syncthreads();
  data[t] = keys[t];
}

KERNEL odd_even_sort(int* data) {
  const int n = 2 * blockDim.x;
  for (int phase = 0, quiet = 0; quiet < 2; ++phase) {
    const int i = 2 * threadIdx.x + phase % 2;
    const bool swap = i + 1 < n && data[i] > data[i + 1];
    if (swap) {
      const int larger = data[i];
      data[i] = data[i + 1];
      data[i + 1] = larger;
    }
    quiet = __syncthreads_count(swap) == 0 ? quiet + 1 : 0;
  }
}

KERNEL warp_radix_sort(int* data, int bits) {
  __shared__ int keys[32];
  int key = data[threadIdx.x];
  for (int bit = 0; bit < bits; ++bit) {
    const bool set = key >> bit & 1;
    const unsigned ones = __ballot_sync(kFullWarp, set), lower = (1u << threadIdx.x) - 1;
    keys[set ? __popc(~ones) + __popc(ones & lower) : __popc(~ones & lower)] = key;
    __syncwarp();
    key = keys[threadIdx.x];
    __syncwarp();
  }
  data[threadIdx.x] = key;
}

__device__ __noinline__ void quicksort(int* keys, int low, int high) {
  if (low >= high) return;
  int split = low;
  for (int i = low; i <= high; ++i) {
    const int key = keys[i];
    if (key > keys[high]) continue;
    keys[i] = keys[split];
    keys[split++] = key;
  }
  quicksort(keys, low, split - 2);
  quicksort(keys, split, high);
}

KERNEL sort_rows(int* data) {
  int row[6];
  for (int i = 0; i < 6; ++i) row[i] = data[global_x() * 6 + i];
  quicksort(row, 0, 5);
  for (int i = 0; i < 6; ++i) data[global_x() * 6 + i] = row[i];
}

__device__ int count_below(const int* sorted, int n, int key) {
  int low = 0;
  for (int high = n; low < high;) {
    const int middle = (low + high) / 2;
    if (sorted[middle] < key) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

KERNEL merge(const int* a, const int* b, int* out, int n) {
  const int i = global_x();
  out[i + count_below(b, n, a[i])] = a[i];
  out[i + count_below(a, n, b[i] + 1)] = b[i];
}

KERNEL hash_insert(const int* keys, int* table, int size) {
  const int key = keys[global_x()];
  for (unsigned slot = key * 2654435761u % size;; slot = (slot + 1) % size) {
    const int found = atomicCAS(&table[slot], -1, key);
    if (found == -1 || found == key) return;
  }
}

KERNEL locked_sum(const int* in, int* lock, volatile int* total) {
  while (atomicCAS(lock, 0, 1) != 0) {
  }
  __threadfence();
  *total = *total + in[global_x()];
  __threadfence();
  atomicExch(lock, 0);
}

// One warp fills a buffer and the other drains it, in step through two counted barriers.
KERNEL producer_consumer(const int* in, int* out, int rounds) {
  __shared__ int buffer[32];
  const int lane = threadIdx.x % 32;
  for (int round = 0; round < rounds; ++round) {
    if (threadIdx.x < 32) {
      buffer[lane] = in[round * 32 + lane];
      asm volatile("bar.arrive 1, 64;" ::: "memory");
      asm volatile("bar.sync 2, 64;" ::: "memory");
    } else {
      asm volatile("bar.sync 1, 64;" ::: "memory");
      out[round * 32 + lane] = buffer[31 - lane];
      asm volatile("bar.arrive 2, 64;" ::: "memory");
    }
  }
}
