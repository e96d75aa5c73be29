// A whole program with planted bugs. Its second argument is how many elements too far `fill` goes.

#include <cuda.h>

#include <cassert>

#include "../programs/modes.h"

constexpr int kCount = 1000;  // 4,000 bytes leave a gap before the next allocation

__global__ void fill(int* to, int count, int value) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) {
    to[i] = value;  // @fill
  }
}

__global__ void innocent(int* to) { to[threadIdx.x] += 1; }

__global__ void spin(volatile int* flag) {
  while (*flag == 0) {  // @spin
  }
}

__global__ void deadlock(int* out) {
  if (threadIdx.x < 16) {
    __syncwarp();
  } else {
    asm volatile("barrier.sync 0;");
  }
  out[threadIdx.x] = 1;
}

__global__ void insist(const int* value) {
  assert(*value == 1);  // @insist
}

__global__ void take_from_heap(int** block) { *block = static_cast<int*>(malloc(kCount * sizeof(int))); }

__device__ int table[kCount];

void fill_and_wait(void* to, int count = kCount) {
  count += std::atoi(mode_argument);
  fill<<<(count + 255) / 256, 256>>>(static_cast<int*>(to), count, 7);
  CHECK(cudaDeviceSynchronize());
  std::puts("filled");
}

int* zeros() {
  int* memory = nullptr;
  CHECK(cudaMalloc(&memory, kCount * sizeof(int)));
  CHECK(cudaMemset(memory, 0, kCount * sizeof(int)));
  return memory;
}

template <typename Allocate>
void fill_new(Allocate allocate) {
  void* memory = nullptr;
  CHECK(allocate(&memory, kCount * sizeof(int)));
  fill_and_wait(memory);
}

void registered() {
  alignas(4096) static int memory[4096];
  CHECK(cudaHostRegister(memory, kCount * sizeof(int), cudaHostRegisterDefault));
  void* on_device = nullptr;
  CHECK(cudaHostGetDevicePointer(&on_device, memory, 0));
  fill_and_wait(on_device);
}

void mapped() {
  constexpr size_t kSize = 2 << 20;
  CHECK(cudaFree(nullptr));
  CUmemAllocationProp kind{};
  kind.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  kind.location = {CU_MEM_LOCATION_TYPE_DEVICE, 0};
  const CUmemAccessDesc access{kind.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  CUdeviceptr start = 0;
  CUmemGenericAllocationHandle memory = 0;
  CHECK(cuMemAddressReserve(&start, 2 * kSize, 0, 0, 0));
  CHECK(cuMemCreate(&memory, kSize, &kind, 0));
  CHECK(cuMemMap(start, kSize, 0, memory, 0));
  CHECK(cuMemSetAccess(start, kSize, &access, 1));
  fill_and_wait(reinterpret_cast<void*>(start), kSize / sizeof(int));
}

void variable() {
  void* address = nullptr;
  CHECK(cudaGetSymbolAddress(&address, table));
  fill_and_wait(address);
}

void other_module() {
  const char* text = ".version 8.0\n.target sm_75\n.address_size 64\n.visible .global .align 4 .b8 other[4000];\n";
  CUmodule module = nullptr;
  CUdeviceptr address = 0;
  CHECK(cudaFree(nullptr));
  CHECK(cuModuleLoadData(&module, text));
  CHECK(cuModuleGetGlobal(&address, nullptr, module, "other"));
  fill_and_wait(reinterpret_cast<void*>(address));
}

void heap() {
  int** block = nullptr;
  CHECK(cudaMallocManaged(&block, sizeof *block));
  take_from_heap<<<1, 1>>>(block);
  CHECK(cudaDeviceSynchronize());
  fill_and_wait(*block);
}

template <bool kPooled>
void freed() {
  int *kept = zeros(), *gone = nullptr;
  CHECK(kPooled ? cudaMallocAsync(&gone, kCount * sizeof(int), nullptr) : cudaMalloc(&gone, kCount * sizeof(int)));
  innocent<<<1, 32>>>(kept);
  CHECK(kPooled ? cudaFreeAsync(gone, nullptr) : cudaFree(gone));
  fill_and_wait(gone, 1);
}

void fault() {
  int* memory = zeros();
  fill<<<1, 32>>>(memory, 32, 1);
  CHECK(cudaDeviceSynchronize());
  fill<<<1, 32>>>(nullptr, 32, 1);
  CHECK(cudaDeviceSynchronize());
}

void overwritten() {
  int* memory = zeros();
  innocent<<<1, 32>>>(memory);
  innocent<<<1, 32>>>(memory);
  fill<<<1, 32>>>(memory + 20, 4, -1);
  CHECK(cudaDeviceSynchronize());
}

void spinning() {
  spin<<<1, 32>>>(zeros());
  std::puts("launched");
  std::fflush(stdout);
  CHECK(cudaDeviceSynchronize());
}

void deadlocked() {
  deadlock<<<1, 32>>>(zeros());
  CHECK(cudaDeviceSynchronize());
}

void asserting() {
  insist<<<1, 1>>>(zeros());
  CHECK(cudaDeviceSynchronize());
}

int main(int argc, char** argv) {
  return run_mode(
      argc, argv,
      {{"device", [] { fill_and_wait(zeros()); }},
       {"pool", [] { fill_new([](void** to, size_t size) { return cudaMallocAsync(to, size, nullptr); }); }},
       {"managed", [] { fill_new([](void** to, size_t size) { return cudaMallocManaged(to, size); }); }},
       {"pinned", [] { fill_new([](void** to, size_t size) { return cudaMallocHost(to, size); }); }},
       {"registered", registered},
       {"mapped", mapped},
       {"variable", variable},
       {"other-module", other_module},
       {"heap", heap},
       {"freed", freed<false>},
       {"freed-to-pool", freed<true>},
       {"fault", fault},
       {"overwritten", overwritten},
       {"spin", spinning},
       {"deadlock", deadlocked},
       {"assert", asserting}});
}
