extern "C" __global__ void saxpy(float a, const float* x, float* y) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;  // @index
  const float scaled = a * x[i];                        // @scale
  y[i] += scaled;                                       // @store
}
