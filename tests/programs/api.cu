// A program that links the library, and debugs itself through the C API.
#include <warpstop/warpstop.h>

#include "words.cuh"

__global__ void tally(unsigned* data) { data[threadIdx.x] += 100; }

namespace {

void on_stop(const warpstop_output* stop, void* stops) {
  ++*static_cast<int*>(stops);
  warpstop_output* answer = warpstop_command("print blockDim.x");
  CHECK(answer == nullptr);
  std::printf("%s: %s", std::strstr(stop->text, "tally") != nullptr ? "in tally" : stop->text, answer->text);
  warpstop_free(answer);
}

}  // namespace

int main() {
  int stops = 0;
  CHECK(warpstop_break("tally") != 1);
  CHECK(warpstop_on_stop(on_stop, &stops));
  const Words data(24);
  tally<<<1, 24>>>(data.get());
  std::printf("%d stop, then %u\n", stops, data.read()[23]);
}
