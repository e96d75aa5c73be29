#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>

#include "kernel.cuh"

constexpr int kThreads = 64, kItems = 2;

KERNEL cub_reduce(const int* in, int* total) {
  using Reduce = cub::BlockReduce<int, kThreads>;
  __shared__ Reduce::TempStorage storage;
  int items[kItems] = {in[kItems * threadIdx.x], in[kItems * threadIdx.x + 1]};
  const int sum = Reduce(storage).Sum(items);
  if (threadIdx.x == 0) *total = sum;
}

KERNEL cub_scan(const int* in, int* out) {
  using Scan = cub::BlockScan<int, kThreads>;
  __shared__ Scan::TempStorage storage;
  int items[kItems] = {in[kItems * threadIdx.x], in[kItems * threadIdx.x + 1]};
  Scan(storage).InclusiveSum(items, items);
  for (int i = 0; i < kItems; ++i) out[kItems * threadIdx.x + i] = items[i];
}

KERNEL cub_sort(int* data) {
  using Sort = cub::BlockRadixSort<int, kThreads, kItems>;
  __shared__ Sort::TempStorage storage;
  int items[kItems] = {data[kItems * threadIdx.x], data[kItems * threadIdx.x + 1]};
  Sort(storage).Sort(items);
  for (int i = 0; i < kItems; ++i) data[kItems * threadIdx.x + i] = items[i];
}
