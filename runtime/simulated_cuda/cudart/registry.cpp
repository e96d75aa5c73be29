#include "runtime/simulated_cuda/cudart/registry.h"

#include <atomic>
#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <vector>

extern "C" void warpstop_simulator_expect_image(const void* fat_binary);

namespace warpstop::simulated_cuda::cudart {
namespace {

struct FatBinary {
  /// Two threads may both load it. The driver is never called under the lock, since a tool may hold the call.
  CUlibrary library();

  const void* image = nullptr;
  std::atomic<CUlibrary> loaded = nullptr;
  std::vector<std::pair<void**, const char*>> managed;  ///< the program's pointer to each, and its name
};

struct Registered {
  FatBinary* binary;
  const char* name;
};

class Registry {
 public:
  /// Programs register before main(), and unregister after it.
  static Registry& get() {
    static Registry& registry = *new Registry;
    return registry;
  }

  FatBinary& add_binary(const void* image) {
    const std::lock_guard lock(mutex_);
    binaries_.emplace_back().image = image;
    return binaries_.back();
  }

  void add(const void* host_address, Registered entry) {
    const std::lock_guard lock(mutex_);
    entries_.emplace(host_address, entry);
  }

  void remove(const FatBinary& binary) {
    const std::lock_guard lock(mutex_);
    std::erase_if(entries_, [&](const auto& entry) { return entry.second.binary == &binary; });
  }

  std::optional<Registered> find(const void* host_address) {
    const std::lock_guard lock(mutex_);
    const auto found = entries_.find(host_address);
    return found != entries_.end() ? std::optional(found->second) : std::nullopt;
  }

  std::multimap<const void*, Registered> entries() {
    const std::lock_guard lock(mutex_);
    return entries_;
  }

 private:
  std::mutex mutex_;
  std::list<FatBinary> binaries_;
  /// A template's kernel has one address, and may be in several binaries.
  std::multimap<const void*, Registered> entries_;
};

CUlibrary FatBinary::library() {
  if (loaded != nullptr) return loaded;
  CUlibrary made = nullptr, none = nullptr;
  check(cuLibraryLoadData(&made, image, nullptr, nullptr, 0, nullptr, nullptr, 0));
  if (!loaded.compare_exchange_strong(none, made)) cuLibraryUnload(made);
  return loaded;
}

FatBinary& binary_of(void** handle) { return *reinterpret_cast<FatBinary*>(handle); }

void find_managed_variables(void** handle) {
  FatBinary& binary = binary_of(handle);
  for (const auto& [pointer, name] : binary.managed) {
    check(cuLibraryGetManaged(reinterpret_cast<CUdeviceptr*>(pointer), nullptr, binary.library(), name));
    Registry::get().add(*pointer, {&binary, name});
  }
}

/// nvcc's code calls this once for each kernel, and then launches what it gave. It is resolved at each launch instead.
void get_kernel_for_launches(const void** handle, const void* function) { at(handle) = function; }

}  // namespace

CUfunction kernel_of(const void* function) {
  require_that(function != nullptr, cudaErrorInvalidDeviceFunction);
  const std::optional<Registered> entry = Registry::get().find(function);
  auto* kernel = static_cast<CUkernel>(const_cast<void*>(function));
  if (entry) check(cuLibraryGetKernel(&kernel, entry->binary->library(), entry->name));
  return reinterpret_cast<CUfunction>(kernel);
}

CUfunction function_of(const void* function) {
  CUfunction loaded = kernel_of(function);
  if (CUmodule module = nullptr; cuFuncGetModule(&module, loaded) == CUDA_SUCCESS) return loaded;
  check(cuKernelGetFunction(&loaded, reinterpret_cast<CUkernel>(loaded)));
  return loaded;
}

void* host_function_of(CUfunction function) {
  const char* name = nullptr;
  check(cuFuncGetName(&name, function));
  for (const auto& [address, entry] : Registry::get().entries()) {
    if (std::string_view(entry.name) == name && function_of(address) == function) return const_cast<void*>(address);
  }
  return function;
}

Variable variable_of(const void* symbol) {
  const std::optional<Registered> entry = Registry::get().find(symbol);
  require_that(entry.has_value(), cudaErrorInvalidSymbol);
  Variable variable;
  check(cuLibraryGetGlobal(&variable.start, &variable.size, entry->binary->library(), entry->name));
  return variable;
}

void load_all_modules() {
  for (const auto& [address, entry] : Registry::get().entries()) {
    CUmodule module = nullptr;
    check(cuLibraryGetModule(&module, entry.binary->library()));
  }
}

RUNTIME_SYMBOL(__cudaGetKernel, kNothing, get_kernel_for_launches)

}  // namespace warpstop::simulated_cuda::cudart

using warpstop::simulated_cuda::cudart::binary_of;
using warpstop::simulated_cuda::cudart::Registry;

// What nvcc's generated code calls, as the toolkit's crt/host_runtime.h declares it. Later parameters are not needed.
#pragma GCC visibility push(default)
extern "C" {

void** __cudaRegisterFatBinary(void* image) {
  warpstop_simulator_expect_image(image);
  return reinterpret_cast<void**>(&Registry::get().add_binary(image));
}

void __cudaRegisterFatBinaryEnd(void** /*binary*/) {}

/// Its modules stay loaded, since unloading would hold up the program's exit for kernels that it never waited for.
void __cudaUnregisterFatBinary(void** binary) { Registry::get().remove(binary_of(binary)); }

void __cudaRegisterFunction(void** binary, const char* host_address, char* /*device_function*/, const char* name) {
  Registry::get().add(host_address, {&binary_of(binary), name});
}

void __cudaRegisterVar(void** binary, char* host_address, char* /*device_variable*/, const char* name) {
  Registry::get().add(host_address, {&binary_of(binary), name});
}

void __cudaRegisterManagedVar(void** binary, void** pointer, char* /*device_variable*/, const char* name) {
  binary_of(binary).managed.emplace_back(pointer, name);
}

/// Comes before the host's first use of a managed variable.
char __cudaInitModule(void** binary) {
  using namespace warpstop::simulated_cuda::cudart;
  return Entry<find_managed_variables, Needs::kContext, false>::call(binary) == cudaSuccess ? 1 : 0;
}
}
#pragma GCC visibility pop
