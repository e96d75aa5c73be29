// Kernels to stop in, built with -G. `// @NAME` marks a line for a breakpoint.

#include <string>

#include "measure.cuh"

constexpr int kThreads = 256, kWideThreads = 1024;

/// A place to be stopped at before the launch that is measured.
__global__ void marker() {}

__global__ void streaming(const float* in, float* out, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  const float value = in[i];
  out[i] = 2 * value + 1;  // @store
}

__global__ void stepping(const float* in, float* out, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  float value = in[i];  // @load
  for (int trip = 0; trip < 64; ++trip) {
    value = value * 2 + 1;
    value = value / 2 - trip;
  }
  out[i] = value;
}

/// Waits until all its blocks are on the GPU, and then never ends.
__global__ void __launch_bounds__(kWideThreads, 2) endless(unsigned* arrived, float* out) {
  extern __shared__ float scratch[];
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (threadIdx.x == 0) atomicAdd(arrived, 1);
  __syncthreads();
  for (unsigned trip = 0;; ++trip) {
    scratch[threadIdx.x] = trip + i;
    if (i == 0 && *static_cast<volatile unsigned*>(arrived) == gridDim.x) {
      out[0] = scratch[0];  // @full
    }
  }
}

using Kernel = void (*)(const float*, float*, int);

void launch_after_markers(Kernel kernel, int threads, int launches) {
  float *in = zeroed<float>(threads), *out = zeroed<float>(threads);
  for (int launch = 0; launch < launches; ++launch) {
    marker<<<1, 1>>>();
    kernel<<<threads / kThreads, kThreads>>>(in, out, threads);
    check(cudaDeviceSynchronize());
  }
  report("resident", resident_bytes());
}

/// Tells the time and the memory in use after a tenth of the launches, and after all.
void launch_many(int launches) {
  float *in = zeroed<float>(kThreads), *out = zeroed<float>(kThreads);
  double seconds = 0;
  for (const auto& [name, count] : {std::pair{"tenth ", launches / 10}, {"all ", launches - launches / 10}}) {
    seconds += seconds_for([&, count = count] {
      for (int launch = 0; launch < count; ++launch) streaming<<<1, kThreads>>>(in, out, kThreads);
    });
    report((std::string(name) + "seconds").c_str(), seconds);
    report((std::string(name) + "resident").c_str(), resident_bytes());
  }
}

/// Takes every thread slot and nearly all shared memory. First it times a copy of as many bytes as that state has.
void fill_the_gpu() {
  cudaDeviceProp device{};
  cudaFuncAttributes attributes{};
  check(cudaGetDeviceProperties(&device, 0));
  check(cudaFuncGetAttributes(&attributes, endless));
  const size_t shared = device.sharedMemPerMultiprocessor / (device.maxThreadsPerMultiProcessor / kWideThreads) - 2048;
  check(cudaFuncSetAttribute(endless, cudaFuncAttributeMaxDynamicSharedMemorySize, shared));
  const int blocks = resident_blocks(endless, kWideThreads, shared);
  const size_t bytes = blocks * (shared + kWideThreads * (4 * attributes.numRegs + attributes.localSizeBytes));

  char *on_device = zeroed<char>(bytes), *pinned = nullptr;
  check(cudaMallocHost(&pinned, bytes));
  report("threads", blocks * kWideThreads);
  report("bytes", bytes);
  report("copies", median_seconds(9, [&] {
           check(cudaMemcpy(pinned, on_device, bytes, cudaMemcpyDeviceToHost));
           check(cudaMemcpy(on_device, pinned, bytes, cudaMemcpyHostToDevice));
         }));
  endless<<<blocks, kWideThreads, shared>>>(zeroed<unsigned>(1), zeroed<float>(1));
  check(cudaDeviceSynchronize());
}

int main(int count, char** words) {
  const std::string mode = count > 1 ? words[1] : "";
  if ((mode == "streaming" || mode == "stepping") && count == 4) {
    launch_after_markers(mode == "streaming" ? streaming : stepping, std::atoi(words[2]), std::atoi(words[3]));
  } else if (mode == "many" && count == 3) {
    launch_many(std::atoi(words[2]));
  } else if (mode == "full") {
    fill_the_gpu();
  } else {
    usage("stops streaming|stepping THREADS LAUNCHES | stops many LAUNCHES | stops full");
  }
}
