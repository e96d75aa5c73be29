// Ways to load and launch through the driver API. It runs in the folder that holds the builds of module.cu.
#include <cuda.h>
#include <dlfcn.h>

#include <fstream>
#include <iterator>
#include <string>
#include <thread>

#include "modes.h"

namespace {

constexpr unsigned kThreads = 32;

std::string contents(const char* path) {
  std::ifstream file(path, std::ios::binary);
  CHECK(!file);
  return {std::istreambuf_iterator<char>(file), {}};
}

CUmodule load(const char* path) {
  CUmodule module = nullptr;
  CHECK(cuModuleLoad(&module, path));
  return module;
}

CUfunction kernel_of(CUmodule module) {
  CUfunction function = nullptr;
  CHECK(cuModuleGetFunction(&function, module, "scale"));
  return function;
}

/// The kernel's parameters, laid out as it takes them.
struct Parameters {
  char offset = 7;
  CUdeviceptr data = 0;
  double factor = 2.5;
};

/// Gives `launch` fresh data, as an array of pointers and as one block, and prints what becomes of the data.
template <typename Launch>
void with_data(Launch launch) {
  unsigned words[kThreads];
  for (unsigned i = 0; i < kThreads; ++i) words[i] = 10 + i;
  Parameters parameters;
  void* pointers[] = {&parameters.offset, &parameters.data, &parameters.factor};
  CHECK(cuMemAlloc(&parameters.data, sizeof words));
  CHECK(cuMemcpyHtoD(parameters.data, words, sizeof words));
  CHECK(cuCtxSynchronize());
  CHECK(launch(pointers, parameters));
  CHECK(cuCtxSynchronize());
  CHECK(cuMemcpyDtoH(words, parameters.data, sizeof words));
  CHECK(cuMemFree(parameters.data));
  print_digest("scaled", words, kThreads);
}

void run(CUfunction function) {
  with_data([&](void** pointers, Parameters&) {
    return cuLaunchKernel(function, 1, 1, 1, kThreads, 1, 1, 0, nullptr, pointers, nullptr);
  });
}

void load_file() { run(kernel_of(load("module.cubin"))); }

// The image is gone by the time of the launch.
void load_data() {
  CUmodule module = nullptr;
  std::string image = contents("module.cubin");
  CHECK(cuModuleLoadData(&module, image.data()));
  image.assign(image.size(), 0);
  run(kernel_of(module));
}

void load_ptx() {
  CUmodule module = nullptr;
  CUjit_option option = CU_JIT_GENERATE_LINE_INFO;
  void* on = reinterpret_cast<void*>(1);
  CHECK(cuModuleLoadDataEx(&module, contents("module.ptx").c_str(), 1, &option, &on));
  run(kernel_of(module));
}

void load_fat_binary() {
  CUmodule module = nullptr;
  const std::string image = contents("module.fatbin");
  CHECK(cuModuleLoadFatBinary(&module, image.data()));
  run(kernel_of(module));
}

// One kernel, launched by each of the three handles that a library has for it.
void library() {
  CUlibrary loaded = nullptr;
  CUkernel kernel = nullptr;
  CUfunction function = nullptr;
  CUmodule module = nullptr;
  const std::string image = contents("module.fatbin");
  CHECK(cuLibraryLoadData(&loaded, image.data(), nullptr, nullptr, 0, nullptr, nullptr, 0));
  CHECK(cuLibraryGetKernel(&kernel, loaded, "scale"));
  run(reinterpret_cast<CUfunction>(kernel));
  CHECK(cuKernelGetFunction(&function, kernel));
  run(function);
  CHECK(cuLibraryGetModule(&module, loaded));
  run(kernel_of(module));
  CHECK(cuLibraryUnload(loaded));
}

// A new module is likely to get the handles of the one before it.
void reload() {
  for (const char* path : {"module.cubin", "other.cubin", "module.cubin"}) {
    const CUmodule module = load(path);
    run(kernel_of(module));
    CHECK(cuModuleUnload(module));
  }
}

void library_reload() {
  for (const char* path : {"module.cubin", "other.cubin", "module.cubin"}) {
    CUlibrary loaded = nullptr;
    CUkernel kernel = nullptr;
    CHECK(cuLibraryLoadFromFile(&loaded, path, nullptr, nullptr, 0, nullptr, nullptr, 0));
    CHECK(cuLibraryGetKernel(&kernel, loaded, "scale"));
    run(reinterpret_cast<CUfunction>(kernel));
    CHECK(cuLibraryUnload(loaded));
  }
}

// The first and the last are the same image, but each has its own variable.
void same_name() {
  const CUmodule first = load("module.cubin"), other = load("other.cubin"), twin = load("module.cubin");
  for (const CUmodule module : {first, other, twin, first}) run(kernel_of(module));
}

void extra() {
  const CUfunction function = kernel_of(load("module.cubin"));
  with_data([&](void**, Parameters& parameters) {
    size_t size = sizeof parameters;
    void* block[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &parameters, CU_LAUNCH_PARAM_BUFFER_SIZE, &size,
                     CU_LAUNCH_PARAM_END};
    return cuLaunchKernel(function, 1, 1, 1, kThreads, 1, 1, 0, nullptr, nullptr, block);
  });
}

// The configuration is the program's own, and it uses it again.
void extended() {
  const CUfunction function = kernel_of(load("module.cubin"));
  static const CUlaunchConfig kConfig = {1, 1, 1, kThreads, 1, 1};
  for (int round = 0; round < 2; ++round) {
    with_data([&](void** pointers, Parameters&) { return cuLaunchKernelEx(&kConfig, function, pointers, nullptr); });
  }
}

void two_contexts() {
  CUcontext first = nullptr, second = nullptr;
  CHECK(cuCtxGetCurrent(&first));
  const CUfunction in_first = kernel_of(load("module.cubin"));
  CHECK(cuCtxCreate_v4(&second, nullptr, 0, 0));
  const CUfunction in_second = kernel_of(load("module.cubin"));
  for (int round = 0; round < 2; ++round) {
    CHECK(cuCtxSetCurrent(first));
    run(in_first);
    CHECK(cuCtxSetCurrent(second));
    run(in_second);
  }
  CHECK(cuCtxDestroy(second));
  CHECK(cuCtxSetCurrent(first));
  run(in_first);
}

// Each of two threads launches in a context of its own. Both print the same, so their order does not show.
void contexts_at_once() {
  const auto work = [] {
    CUcontext context = nullptr;
    CHECK(cuCtxCreate_v4(&context, nullptr, 0, 0));
    run(kernel_of(load("module.cubin")));
  };
  std::thread other(work);
  work();
  other.join();
}

// The library is built from reduce.cu, with its own copy of the CUDA runtime. It is opened after a first launch.
void late_library() {
  load_file();
  void* library = dlopen("./libreduce.so", RTLD_NOW);
  CHECK(library == nullptr);
  CHECK(reinterpret_cast<int (*)()>(dlsym(library, "main"))());
}

}  // namespace

int main(int argc, char** argv) {
  CUcontext context = nullptr;
  CHECK(cuInit(0));
  CHECK(cuDevicePrimaryCtxRetain(&context, 0));
  CHECK(cuCtxSetCurrent(context));
  return run_mode(argc, argv,
                  {{"load_file", load_file},
                   {"load_data", load_data},
                   {"load_ptx", load_ptx},
                   {"load_fat_binary", load_fat_binary},
                   {"library", library},
                   {"reload", reload},
                   {"library_reload", library_reload},
                   {"same_name", same_name},
                   {"extra", extra},
                   {"extended", extended},
                   {"two_contexts", two_contexts},
                   {"contexts_at_once", contexts_at_once},
                   {"late_library", late_library}});
}
