// A program whose time goes to the host's side of CUDA: starting, launching and loading.

#include <string>

#include "measure.cuh"

extern "C" __global__ void nothing() {}

extern "C" __global__ void brief(float* out) {
  float value = threadIdx.x;
  for (int trip = 0; trip < 80000; ++trip) value = value * 0.5f + 1;
  out[threadIdx.x] = value;
}

void time_launches(int each) {
  const double seconds = median_seconds(9, [&] {
    for (int launch = 0; launch < each; ++launch) nothing<<<1, 1>>>();
  });
  report("seconds", seconds / each);
}

void time_loading(const char* cubin, int modules) {
  check(cudaFree(nullptr));
  const double before = resident_bytes();
  report("seconds", seconds_for([&] {
           for (int module = 0; module < modules; ++module) {
             cudaLibrary_t library = nullptr;
             cudaKernel_t kernel = nullptr;
             check(cudaLibraryLoadFromFile(&library, cubin, nullptr, nullptr, 0, nullptr, nullptr, 0));
             check(cudaLibraryGetKernel(&kernel, library, "nothing"));
             check(cudaLaunchKernel(reinterpret_cast<const void*>(kernel), 1, 1, nullptr));
           }
         }));
  report("resident", resident_bytes() - before);
}

int main(int count, char** words) {
  const std::string mode = count > 1 ? words[1] : "";
  if (mode == "start") {
    report("seconds", seconds_for([] { nothing<<<1, 1>>>(); }));
  } else if (mode == "launches" && count == 3) {
    time_launches(std::atoi(words[2]));
  } else if (mode == "latency") {
    float* out = zeroed<float>(32);
    report("seconds", median_seconds(201, [&] { brief<<<1, 32>>>(out); }));
  } else if (mode == "modules" && count == 4) {
    time_loading(words[2], std::atoi(words[3]));
  } else {
    usage("host start | host launches COUNT | host latency | host modules CUBIN COUNT");
  }
}
