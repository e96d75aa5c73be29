struct Sample {
  int index;
  float pair[2];
};

__device__ __noinline__ float doubled(float value) {
  const float sum = value + value;
  return sum;  // @return
}

extern "C" __global__ void smooth(const float* in, float* out, int count) {
  __shared__ float tile[64];
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  tile[threadIdx.x] = in[i];
  __syncthreads();
  Sample sample{i, {tile[threadIdx.x], 0.5f}};
  const float result = doubled(sample.pair[0]);  // @call
  sample.pair[1] = result;                       // @after
  if (i < count) out[i] = result;                // @store
}
