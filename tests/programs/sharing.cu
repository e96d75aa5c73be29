// What a debugged kernel shares with the rest of its program: variables, pointers to code, and the driver's services.
// The debugged kernels run as one warp.
#include <new>

#include "words.cuh"

__device__ unsigned counters[32] = {5};
__constant__ unsigned factors[2] = {3, 4};
__managed__ unsigned managed_total = 100;

__global__ void count_before() { counters[threadIdx.x] += threadIdx.x + factors[1]; }

__global__ void count(unsigned* data) {
  static __device__ unsigned launches;
  counters[threadIdx.x] *= factors[0];
  __syncthreads();
  data[threadIdx.x] += counters[31 - threadIdx.x] + factors[1];  // @count
  if (threadIdx.x == 0) managed_total += counters[7] + ++launches * 1000;
}

__global__ void count_after(unsigned* data) { data[threadIdx.x] += counters[threadIdx.x] * managed_total; }

using Operation = unsigned (*)(unsigned);

__device__ __noinline__ unsigned mix(unsigned x) {
  counters[threadIdx.x] += x;                           // @mix_first
  return x * 5 + atomicAdd(&counters[threadIdx.x], 1);  // @mix_second
}
__device__ __noinline__ unsigned twice(unsigned x) { return mix(x) + mix(x + 1) * 3; }
__device__ __noinline__ unsigned negate(unsigned x) { return -x; }

struct Animal {
  __device__ virtual unsigned legs(unsigned x) const = 0;
};
struct Bird : Animal {
  __device__ unsigned legs(unsigned x) const override { return x + 2; }
};
struct Spider : Animal {
  __device__ unsigned legs(unsigned x) const override { return mix(x) + 8; }
};

struct Made {
  Operation operations[32];
  Animal* animals[32];
  void* room[32];
};
__device__ Made made;

__global__ void make() {
  const unsigned t = threadIdx.x;
  const Operation operation = t % 2 == 0 ? twice : negate;
  made.animals[t] = t % 3 == 0 ? static_cast<Animal*>(new (&made.room[t]) Spider) : new (&made.room[t]) Bird;
  __syncthreads();
  made.operations[t] = operation;  // @make
}

__global__ void use(unsigned* data) {
  const unsigned t = threadIdx.x;
  const unsigned called = made.operations[t](data[t]);
  const unsigned legs = made.animals[t]->legs(called);
  __syncthreads();
  data[t] = legs * 4 + (made.operations[t] == twice) * 2 + (made.operations[t] == negate);  // @use
}

__global__ void talk(unsigned* data) {
  if (threadIdx.x == 0) printf("before: %u and %s\n", data[5], "a string");
  __syncthreads();
  data[threadIdx.x] += 10;  // @talk
  __syncthreads();
  if (threadIdx.x == 9) printf("after: %u and %.2f\n", data[5], 0.25);
}

__device__ unsigned* heap_blocks[32];

__global__ void allocate(const unsigned* data) {
  auto* block = static_cast<unsigned*>(malloc(sizeof(unsigned)));
  heap_blocks[threadIdx.x] = block;
  __syncthreads();
  *block = data[threadIdx.x] * 7;  // @allocate
}

__global__ void release(unsigned* data) {
  data[threadIdx.x] += *heap_blocks[threadIdx.x];
  free(heap_blocks[threadIdx.x]);
}

namespace {

void variables() {
  const Words data(32);
  for (unsigned round = 0; round < 2; ++round) {
    count_before<<<1, 32>>>();
    count<<<1, 32>>>(data.get());
    count_after<<<1, 32>>>(data.get());
    data.print("data");
    unsigned copied[32];
    CHECK(cudaMemcpyFromSymbol(copied, counters, sizeof copied));
    print_digest("counters", copied, 32);
    std::printf("managed: %u\n", managed_total);

    const unsigned next_factors[2] = {11, 13};
    CHECK(cudaMemcpyToSymbol(factors, next_factors, sizeof next_factors));
    managed_total += 17;
  }
}

void pointers() {
  const Words data(32);
  make<<<1, 32>>>();
  use<<<1, 32>>>(data.get());
  data.print("pointers");
}

void device_printf() {
  const Words data(32);
  talk<<<1, 32>>>(data.get());
  data.print("printf");
}

void heap() {
  const Words data(32);
  allocate<<<1, 32>>>(data.get());
  release<<<1, 32>>>(data.get());
  data.print("heap");
}

}  // namespace

int main(int argc, char** argv) {
  return run_mode(argc, argv,
                  {{"variables", variables}, {"pointers", pointers}, {"printf", device_printf}, {"heap", heap}});
}
