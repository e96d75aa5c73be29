// Ways to launch through the runtime API. The debugged kernels run as one warp, so each launch stops once.
#include <thread>

#include "words.cuh"

// Neither of the first two commutes with the other, so a launch out of order shows, as does one that runs twice.
__global__ void stir(unsigned* data, unsigned salt) {
  data[threadIdx.x] = data[threadIdx.x] * 3 + salt;  // @stir
}

__global__ void slowly_square(unsigned* data) {
  for (const auto start = nanoseconds(); nanoseconds() - start < 100'000'000;) continue;
  data[threadIdx.x] = data[threadIdx.x] * data[threadIdx.x] + 1;
}

__global__ void slowly_add(volatile unsigned* total, unsigned amount, unsigned long long pause) {
  const unsigned before = *total;
  for (const auto start = nanoseconds(); nanoseconds() - start < pause;) continue;
  *total = before + amount;  // @slowly_add
}

__global__ void add_one(unsigned* total) { ++*total; }

__global__ void await_host(volatile unsigned* flag, unsigned* seen) {
  for (const auto start = nanoseconds(); *flag == 0 && nanoseconds() - start < 5'000'000'000;) continue;
  *seen = *flag;
}

struct Table {
  unsigned words[900];
};

__global__ void roomy(char small, Table table, unsigned* data, unsigned last) {
  extern __shared__ unsigned sized_at_launch[];
  sized_at_launch[last - threadIdx.x] = table.words[899 - threadIdx.x] + small;
  __syncthreads();
  data[threadIdx.x] += sized_at_launch[last - 31 + threadIdx.x];  // @roomy
}

namespace {

cudaStream_t new_stream(unsigned flags = cudaStreamNonBlocking) {
  cudaStream_t stream = nullptr;
  CHECK(cudaStreamCreateWithFlags(&stream, flags));
  return stream;
}

void extended() {
  const Words data(32);
  cudaLaunchAttribute priority = {};
  priority.id = cudaLaunchAttributePriority;
  const cudaLaunchConfig_t config = {dim3(1), dim3(32), 0, new_stream(), &priority, 1};
  CHECK(cudaLaunchKernelEx(&config, stir, data.get(), 1U));
  cudaLaunchConfig_t on_default_stream = {dim3(1), dim3(32)};
  CHECK(cudaDeviceSynchronize());
  CHECK(cudaLaunchKernelEx(&on_default_stream, stir, data.get(), 2U));
  data.print("extended");
}

void default_stream() {
  const Words data(32);
  slowly_square<<<1, 32>>>(data.get());
  stir<<<1, 32>>>(data.get(), 1);
  slowly_square<<<1, 32>>>(data.get());
  stir<<<1, 32, 0, cudaStreamPerThread>>>(data.get(), 2);
  data.print("default stream");
}

void ordering() {
  const Words data(32), copy(32);
  const cudaStream_t one = new_stream(), other = new_stream(), blocking = new_stream(cudaStreamDefault);
  slowly_square<<<1, 32, 0, one>>>(data.get());
  stir<<<1, 32, 0, one>>>(data.get(), 1);
  CHECK(cudaMemcpyAsync(copy.get(), data.get(), data.bytes(), cudaMemcpyDeviceToDevice, one));
  slowly_square<<<1, 32, 0, one>>>(data.get());

  cudaEvent_t squared = nullptr;
  CHECK(cudaEventCreate(&squared));
  CHECK(cudaEventRecord(squared, one));
  CHECK(cudaStreamWaitEvent(other, squared));
  stir<<<1, 32, 0, other>>>(data.get(), 2);
  data.print("after an event");
  copy.print("copied between");

  slowly_square<<<1, 32, 0, blocking>>>(data.get());
  stir<<<1, 32, 0, cudaStreamLegacy>>>(data.get(), 3);
  slowly_square<<<1, 32, 0, cudaStreamLegacy>>>(data.get());
  stir<<<1, 32, 0, blocking>>>(data.get(), 4);
  data.print("around the legacy stream");
}

void four_threads() {
  const Words data(4 * 32);
  std::vector<std::thread> threads;
  for (unsigned index = 0; index < 4; ++index) {
    threads.emplace_back([&data, index] {
      const cudaStream_t stream = index % 2 == 0 ? new_stream() : nullptr;
      for (unsigned round = 0; round < 5; ++round) stir<<<1, 32, 0, stream>>>(data.get() + index * 32, index + round);
      CHECK(cudaGetLastError());
      CHECK(cudaStreamSynchronize(stream));
    });
  }
  for (std::thread& thread : threads) thread.join();
  data.print("four threads");
}

// An addition is lost if one thread's kernel runs while the other's does.
void shared_stream() {
  const Words total(1);
  std::thread other([&total] {
    for (int round = 0; round < 60; ++round) {
      add_one<<<1, 1>>>(total.get());
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
  });
  slowly_add<<<1, 1>>>(total.get(), 1000, 200'000'000);
  other.join();
  total.print("shared stream");
}

// The kernel sees the flag only if its launch returns while it runs.
void asynchronous() {
  const Words data(32), seen(1);
  volatile unsigned* flag = mapped_flag();
  stir<<<1, 32>>>(data.get(), 1);
  await_host<<<1, 1>>>(flag, seen.get());
  *flag = 1;
  std::printf("asynchronous: %u\n", seen.read()[0]);
}

void large() {
  constexpr unsigned kBytes = 100 * 1024;
  const Words data(32);
  Table table;
  for (unsigned i = 0; i < 900; ++i) table.words[i] = i * i;
  CHECK(cudaFuncSetAttribute(roomy, cudaFuncAttributeMaxDynamicSharedMemorySize, kBytes));
  roomy<<<1, 32, kBytes>>>(7, table, data.get(), kBytes / 4 - 1);
  data.print("large");
}

// The program must get the errors that it gets without a debugger.
void invalid() {
  const Words data(2048);
  stir<<<1, 2048>>>(data.get(), 1);
  std::printf("too many threads: %s\n", cudaGetErrorName(cudaGetLastError()));
  stir<<<1, 32, 100 * 1024>>>(data.get(), 2);
  std::printf("too much shared memory: %s\n", cudaGetErrorName(cudaGetLastError()));
  stir<<<1, 32>>>(data.get(), 3);
  data.print("then a good launch");
}

void device_reset() {
  for (unsigned round = 0; round < 2; ++round) {
    {
      const Words data(32);
      stir<<<1, 32>>>(data.get(), round);
      data.print("before a reset");
    }
    CHECK(cudaDeviceReset());
  }
}

}  // namespace

int main(int argc, char** argv) {
  return run_mode(argc, argv,
                  {{"extended", extended},
                   {"default_stream", default_stream},
                   {"ordering", ordering},
                   {"four_threads", four_threads},
                   {"shared_stream", shared_stream},
                   {"asynchronous", asynchronous},
                   {"large", large},
                   {"invalid", invalid},
                   {"device_reset", device_reset}});
}
