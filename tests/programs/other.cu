// A second module for driver.cu, whose kernel has the same name as that of module.cu.
__device__ unsigned launches;

extern "C" __global__ void scale(char offset, unsigned* data, double factor) {
  data[threadIdx.x] = data[threadIdx.x] * factor - offset;  // @other
  __syncthreads();
  if (threadIdx.x == 0) ++launches;
}
