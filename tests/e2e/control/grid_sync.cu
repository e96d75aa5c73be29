#include <cooperative_groups.h>

extern "C" __global__ void mirror(int* out) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = i;
  cooperative_groups::this_grid().sync();
  const int theirs = out[gridDim.x * blockDim.x - 1 - i];  // @grid_met
  cooperative_groups::this_grid().sync();
  out[i] = 3 * i + theirs;
}
