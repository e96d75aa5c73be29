// The module that driver.cu loads.
__device__ unsigned launches;

extern "C" __global__ void scale(char offset, unsigned* data, double factor) {
  data[threadIdx.x] = data[threadIdx.x] * factor + offset + launches * 1000;  // @scale
  __syncthreads();
  if (threadIdx.x == 0) ++launches;
}
