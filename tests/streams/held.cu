// Programs that go on making calls while one of their launches is stopped, hangs, or has yet to begin.
#include <chrono>

#include "streams.cuh"

__global__ void lead(volatile unsigned* data) {
  data[threadIdx.x] = data[threadIdx.x] * 3 + 1;  // @triple
  __syncthreads();                                // @tripled
  data[threadIdx.x] = data[threadIdx.x] + 100;
  __syncthreads();  // @raised
}

__global__ void follow(unsigned* data, unsigned salt) {
  data[threadIdx.x] = data[threadIdx.x] * 5 + salt;  // @follow
}

__global__ void spin(unsigned* data, volatile unsigned* started, const volatile unsigned* released) {
  const unsigned kept = data[threadIdx.x] * 9;
  *started = 1;
  while (*released == 0) __nanosleep(1000);
  data[threadIdx.x] += kept;
}

__global__ void add_from(unsigned* data, unsigned* const volatile* source) {
  data[threadIdx.x] += (*source)[threadIdx.x];  // @add_from
}

__global__ void crowd(unsigned* data) {
  __shared__ unsigned words[256];
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  unsigned mine = data[i];
  for (int round = 0; round < 10; ++round) {
    words[threadIdx.x] = mine;
    __syncthreads();
    mine = mine * 3 + words[(threadIdx.x + 77) % 256];  // @crowd
    __syncthreads();
  }
  data[i] += mine;
}

__global__ void churn(unsigned* data) {
  unsigned a = threadIdx.x;
  for (int k = 0; k < 2'000'000; ++k) a = a * a + k;
  data[threadIdx.x] = a;
}

namespace {

constexpr unsigned kThreads = 64;

/// Launches `lead` in the legacy stream, and makes the calls straight after it.
template <typename Calls>
void after_lead(Calls calls) {
  const Words data(kThreads);
  load(lead, follow);
  lead<<<1, kThreads>>>(data.get());
  calls(data.get());
  data.print("result");
}

void in_copy() {
  after_lead([](unsigned* data) {
    unsigned words[kThreads];
    say("calling");
    CHECK(cudaMemcpy(words, data, sizeof words, cudaMemcpyDeviceToHost));
    print_digest("result of the copy", words, kThreads);
  });
}

void in_free() {
  void* spare = nullptr;
  CHECK(cudaMalloc(&spare, 4096));
  after_lead([&](unsigned*) {
    say("calling");
    CHECK(cudaFree(spare));
  });
}

void in_load() {
  after_lead([](unsigned* data) {
    say("calling");
    unsigned salt = 7;
    void* values[] = {&data, &data, &salt};
    CHECK(cudaLaunchKernel(static_cast<const void*>(LateModule().kernel), 1, kThreads, values));
  });
}

void in_synchronize() {
  after_lead([](unsigned*) {
    say("calling");
    CHECK(cudaDeviceSynchronize());
    say("result: synchronized");
  });
}

// A GPU's queue holds about 1,020 launches.
void in_full_queue() {
  after_lead([](unsigned* data) {
    say("calling");
    for (unsigned launch = 0; launch < 1100; ++launch) follow<<<1, 1>>>(data, launch);
  });
}

void in_exit() {
  after_lead([](unsigned*) {
    say("calling");
    std::exit(0);
  });
}

// They are more than the GPU has queues.
void with_many_streams() {
  std::vector<cudaStream_t> streams(20);
  for (cudaStream_t& stream : streams) stream = new_stream();
  after_lead([&](unsigned* data) {
    for (unsigned i = 0; i < streams.size(); ++i) {
      order_after(nullptr, streams[i]);
      follow<<<1, 3, 0, streams[i]>>>(data + 3 * i, i);
    }
    say("calling");
  });
}

// Each of these queues `follow` twice, with the salts 1 and 2.

void follow_twice(unsigned* data, cudaStream_t stream) {
  for (const unsigned salt : {1, 2}) follow<<<1, kThreads, 0, stream>>>(data, salt);
}

void queued_in_stream() {
  after_lead([](unsigned* data) {
    follow_twice(data, nullptr);
    say("queued");
  });
}

void queued_by_legacy_order() {
  const cudaStream_t blocking = new_stream(cudaStreamDefault);
  after_lead([&](unsigned* data) {
    follow_twice(data, blocking);
    say("queued");
  });
}

void queued_by_event() {
  const cudaStream_t other = new_stream();
  after_lead([&](unsigned* data) {
    order_after(nullptr, other);
    follow_twice(data, other);
    say("queued");
  });
}

void queued_as_graph() {
  const Words data(kThreads);
  const cudaGraphExec_t graph = instantiate(capture([&](cudaStream_t stream) { follow_twice(data.get(), stream); }));
  lead<<<1, kThreads>>>(data.get());
  CHECK(cudaGraphLaunch(graph, nullptr));
  say("queued");
  data.print("result");
}

void queued_in_same_graph() {
  const Words data(kThreads);
  const cudaGraph_t graph = capture([&](cudaStream_t stream) {
    lead<<<1, kThreads, 0, stream>>>(data.get());
    follow_twice(data.get(), stream);
  });
  CHECK(cudaGraphLaunch(instantiate(graph), nullptr));
  say("queued");
  data.print("result");
}

// The gate stays closed until the signal.
void slow_gate() {
  const Words data(kThreads);
  const Gate gate;
  load(follow);
  follow<<<1, kThreads>>>(data.get(), 0);
  gate.close_by_value(nullptr);
  follow_twice(data.get(), nullptr);
  say("queued");
  await_signal();
  gate.open();
  data.print("result");
}

/// A kernel that spins until the signal, with launches before and behind it.
void hang_after(unsigned quick_launches, bool as_graph) {
  const Words data(kThreads);
  volatile unsigned *started = mapped_flag(), *released = mapped_flag();
  load(spin, follow);
  volatile unsigned* queued = mapped_flag();
  std::thread releaser([&] {
    await_on_host(started);
    await_on_host(queued);
    say("spinning");
    await_signal();
    *released = 1;
  });
  const auto work = [&](cudaStream_t stream) {
    for (unsigned launch = 0; launch < quick_launches; ++launch) follow<<<1, 1, 0, stream>>>(data.get(), launch);
    spin<<<1, kThreads, 0, stream>>>(data.get(), started, released);
    follow_twice(data.get(), stream);
  };
  if (as_graph) {
    CHECK(cudaGraphLaunch(instantiate(capture(work)), nullptr));
  } else {
    work(nullptr);
  }
  *queued = 1;
  data.print("result");
  releaser.join();
}

/// Another stream has had work, which the program may or may not have waited for.
void beside_other_stream(bool synchronized) {
  const Words data(kThreads), other(kThreads);
  const cudaStream_t side = new_stream();
  load(lead, follow);
  follow<<<1, kThreads, 0, side>>>(other.get(), 1);
  if (synchronized) CHECK(cudaStreamSynchronize(side));
  lead<<<1, kThreads>>>(data.get());
  data.print("result");
}

void beside_busy_stream() { beside_other_stream(false); }
void beside_idle_stream() { beside_other_stream(true); }

void hang_soon() { hang_after(1, false); }
void hang_late() { hang_after(1000, false); }
void hang_in_graph() { hang_after(10, true); }

/// A launch behind a gate, which reads the memory that `source` points to when it runs.
struct LateReader {
  LateReader() {
    CHECK(cudaMallocHost(&source, sizeof *source));
    load(add_from);
  }
  void queue() const { add_from<<<1, kThreads, 0, stream>>>(data.get(), source); }
  void allocate_in_stream() const {
    CHECK(cudaMallocAsync(source, data.bytes(), stream));
    CHECK(cudaMemsetAsync(*source, 1, data.bytes(), stream));
  }

  const Words data{kThreads};
  const cudaStream_t stream = new_stream();
  const Gate gate;
  unsigned** source = nullptr;
};

void freed_later() {
  const LateReader scene;
  CHECK(cudaMalloc(scene.source, scene.data.bytes()));
  CHECK(cudaMemsetAsync(*scene.source, 1, scene.data.bytes(), scene.stream));
  scene.gate.close_by_value(scene.stream);
  scene.queue();
  std::thread opener([&] {
    usleep(100'000);  // so that the call below has begun
    scene.gate.open();
  });
  CHECK(cudaFree(*scene.source));
  opener.join();
  scene.data.print("result");
}

void freed_later_in_stream() {
  const LateReader scene;
  scene.allocate_in_stream();
  scene.gate.close_by_value(scene.stream);
  scene.queue();
  CHECK(cudaFreeAsync(*scene.source, scene.stream));
  scene.gate.open();
  scene.data.print("result");
}

void allocated_later() {
  const LateReader scene;
  scene.gate.close_by_value(scene.stream);
  scene.queue();
  CHECK(cudaHostAlloc(scene.source, scene.data.bytes(), cudaHostAllocMapped));
  std::memset(*scene.source, 1, scene.data.bytes());
  scene.gate.open();
  scene.data.print("result");
}

// The second launch has a bug.
void freed_between() {
  const LateReader scene;
  scene.allocate_in_stream();
  scene.gate.close_by_value(scene.stream);
  scene.queue();
  CHECK(cudaFreeAsync(*scene.source, scene.stream));
  scene.queue();
  scene.gate.open();
  scene.data.print("result");
}

// On the signal it says whether the work behind `crowd` has been done.
void long_stop() {
  int multiprocessors = 0;
  CHECK(cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, 0));
  const unsigned blocks = 32 * multiprocessors;  // four times as many as fit at once
  const Words data(blocks * 256);
  const cudaStream_t stream = new_stream(), other = new_stream();
  volatile unsigned* copied = mapped_flag();
  load(crowd, follow);
  crowd<<<blocks, 256, 0, stream>>>(data.get());
  follow_twice(data.get(), stream);
  order_after(stream, other);
  follow_twice(data.get(), other);
  CHECK(cudaMemcpyAsync(const_cast<unsigned*>(copied), data.get(), 4, cudaMemcpyDeviceToHost, other));
  await_signal();
  const bool waits = cudaStreamQuery(other) == cudaErrorNotReady && *copied == 0;
  std::fprintf(stderr, "the queued work %s\n", waits ? "waits" : "has run");
  cudaGetLastError();
  data.print("result");
}

// Prints the least time, in seconds, of a kernel that outlasts many of the GPU's time slices.
void speed() {
  const Words data(256);
  double least = 1e9;
  for (int attempt = 0; attempt < 4; ++attempt) {
    const auto start = std::chrono::steady_clock::now();
    churn<<<1024, 256>>>(data.get());
    CHECK(cudaDeviceSynchronize());
    least = std::min(least, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  std::printf("%f\n", least);
}

}  // namespace

int main(int argc, char** argv) {
  return run_mode(argc, argv,
                  {{"in_copy", in_copy},
                   {"in_free", in_free},
                   {"in_load", in_load},
                   {"in_synchronize", in_synchronize},
                   {"in_full_queue", in_full_queue},
                   {"in_exit", in_exit},
                   {"with_many_streams", with_many_streams},
                   {"queued_in_stream", queued_in_stream},
                   {"queued_by_legacy_order", queued_by_legacy_order},
                   {"queued_by_event", queued_by_event},
                   {"queued_as_graph", queued_as_graph},
                   {"queued_in_same_graph", queued_in_same_graph},
                   {"slow_gate", slow_gate},
                   {"beside_busy_stream", beside_busy_stream},
                   {"beside_idle_stream", beside_idle_stream},
                   {"hang_soon", hang_soon},
                   {"hang_late", hang_late},
                   {"hang_in_graph", hang_in_graph},
                   {"freed_later", freed_later},
                   {"freed_later_in_stream", freed_later_in_stream},
                   {"allocated_later", allocated_later},
                   {"freed_between", freed_between},
                   {"long_stop", long_stop},
                   {"speed", speed}});
}
