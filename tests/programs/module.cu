// The module that driver.cu loads. With OTHER it is a second module, whose kernel has the same name.
__device__ unsigned launches;

extern "C" __global__ void scale(char offset, unsigned* data, double factor) {
#ifdef OTHER
  data[threadIdx.x] = data[threadIdx.x] * factor - offset;  // @other
#else
  data[threadIdx.x] = data[threadIdx.x] * factor + offset + launches * 1000;  // @scale
#endif
  __syncthreads();
  if (threadIdx.x == 0) ++launches;
}
