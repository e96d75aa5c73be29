// Launches in each way that `info launches` tells apart.

__global__ void often() {}
__global__ void growing() {}
__global__ void too_wide() {}
__global__ void captured() {}

int main() {
  for (int i = 0; i < 100; ++i) often<<<dim3(2, 3), 64>>>();
  for (int blocks = 1; blocks <= 20; ++blocks) growing<<<blocks, 1>>>();
  too_wide<<<1, 1, 1 << 20>>>();
  if (cudaGetLastError() == cudaSuccess) return 1;

  cudaStream_t stream;
  cudaGraph_t graph;
  cudaGraphExec_t runnable;
  cudaStreamCreate(&stream);
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  captured<<<1, 1, 0, stream>>>();
  cudaStreamEndCapture(stream, &graph);
  cudaGraphInstantiate(&runnable, graph);
  for (int i = 0; i < 3; ++i) cudaGraphLaunch(runnable, stream);
  return cudaDeviceSynchronize() == cudaSuccess && cudaGetLastError() == cudaSuccess ? 0 : 1;
}
