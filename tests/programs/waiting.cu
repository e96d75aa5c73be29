// Kernels that wait for their host thread or for each other. Each gives up in the end, and then the output differs.
#include "words.cuh"

constexpr unsigned long long kPatience = 30'000'000'000;

__device__ unsigned await(volatile unsigned* flag) {
  for (const auto start = nanoseconds(); *flag == 0 && nanoseconds() - start < kPatience;) continue;
  return *flag;
}

__global__ void listen(volatile unsigned* flag, unsigned* heard) {
  *heard += 1;  // @listening
  const unsigned word = await(flag);
  *heard = *heard * 10 + word;  // @heard
}

__global__ void call_out(volatile unsigned* flag) {
  *flag = 7;  // @call_out
}

__global__ void follow(unsigned* heard) { *heard *= 2; }

__global__ void linger(unsigned* word) {
  for (const auto start = nanoseconds(); nanoseconds() - start < 600'000'000;) continue;
  *word = 1;  // @lingered
}

namespace {

struct Scene {
  Scene() {
    CHECK(cudaStreamCreateWithFlags(&one, cudaStreamNonBlocking));
    CHECK(cudaStreamCreateWithFlags(&other, cudaStreamNonBlocking));
    // Loading a kernel lazily would wait for the one that listens.
    cudaFuncAttributes attributes;
    CHECK(cudaFuncGetAttributes(&attributes, call_out));
    CHECK(cudaFuncGetAttributes(&attributes, follow));
  }
  void start(volatile unsigned* flag) const { listen<<<1, 1, 0, one>>>(flag, heard.get()); }
  /// The second kernel must not overtake the first.
  void finish() const {
    follow<<<1, 1, 0, one>>>(heard.get());
    std::printf("heard %u\n", heard.read()[0]);
  }

  const Words heard{1}, on_device{1};
  volatile unsigned* on_host = mapped_flag();
  cudaStream_t one = nullptr, other = nullptr;
};

void for_host() {
  const Scene scene;
  scene.start(scene.on_host);
  std::printf("query: %s\n", cudaGetErrorName(cudaStreamQuery(scene.one)));
  cudaGetLastError();
  *scene.on_host = 7;
  scene.finish();
}

void for_kernel() {
  const Scene scene;
  scene.start(scene.on_device.get());
  call_out<<<1, 1, 0, scene.other>>>(scene.on_device.get());
  scene.finish();
}

void for_copy() {
  const Scene scene;
  const unsigned word = 7;
  scene.start(scene.on_device.get());
  CHECK(cudaMemcpy(scene.on_device.get(), &word, sizeof word, cudaMemcpyHostToDevice));
  scene.finish();
}

void in_graph() {
  const Scene scene;
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  CHECK(cudaStreamBeginCapture(scene.one, cudaStreamCaptureModeGlobal));
  scene.start(scene.on_host);
  follow<<<1, 1, 0, scene.one>>>(scene.heard.get());
  CHECK(cudaStreamEndCapture(scene.one, &graph));
  CHECK(cudaGraphInstantiate(&executable, graph));
  CHECK(cudaGraphLaunch(executable, scene.one));
  *scene.on_host = 7;
  scene.finish();
}

// The flag is set only after more work has been put in the kernel's own stream.
void behind_own_stream() {
  const Scene scene;
  scene.start(scene.on_host);
  follow<<<1, 1, 0, scene.one>>>(scene.heard.get());
  *scene.on_host = 7;
  scene.finish();
}

void until_exit() {
  unsigned* word = nullptr;
  CHECK(cudaMalloc(&word, sizeof *word));
  linger<<<1, 1>>>(word);
  std::printf("launched\n");
}

}  // namespace

int main(int argc, char** argv) {
  return run_mode(argc, argv,
                  {{"for_host", for_host},
                   {"for_kernel", for_kernel},
                   {"for_copy", for_copy},
                   {"in_graph", in_graph},
                   {"behind_own_stream", behind_own_stream},
                   {"until_exit", until_exit}});
}
