// A kernel's attributes, and how many of its blocks fit on a device.

#include "runtime/simulated_cuda/driver/entry.h"
#include "runtime/simulated_cuda/driver/module.h"
#include "runtime/simulated_cuda/driver/work.h"
#include "runtime/simulator/occupancy.h"

namespace warpstop::simulated_cuda {
namespace {

const simulator::Architecture& architecture() { return system().machine->architecture; }

/// Without the part that is reserved for the driver.
int static_shared(const cubin::Kernel& kernel) {
  const uint32_t reserved = architecture().reserves_first() ? architecture().reserved_shared() : 0;
  return kernel.static_shared - std::min(kernel.static_shared, reserved);
}

int most_dynamic_shared(const cubin::Kernel& kernel) {
  return architecture().shared_per_multiprocessor - architecture().reserved_shared() - static_shared(kernel);
}

int declared_attribute(const cubin::Cubin& cubin, const cubin::Kernel& kernel, CUfunction_attribute which) {
  constexpr int kSharedWithoutOptIn = 48 << 10;
  constexpr cubin::AttributeId kExplicitCluster{0x3e};
  const Dim3 cluster = simulator::declared_size(kernel, cubin::AttributeId::kBlocksPerCluster).value_or(Dim3{0, 0, 0});
  const std::optional<uint32_t> constants = cubin.find_section(".nv.constant3");
  switch (which) {
    case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK: return simulator::most_threads(architecture(), kernel);
    case CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES: return static_shared(kernel);
    case CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES: return constants ? cubin.sections()[*constants].header.sh_size : 0;
    case CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES: return kernel.frame_size;
    case CU_FUNC_ATTRIBUTE_NUM_REGS: return kernel.registers;
    case CU_FUNC_ATTRIBUTE_PTX_VERSION:
    case CU_FUNC_ATTRIBUTE_BINARY_VERSION: return cubin.sm();
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES:
      return std::max(kSharedWithoutOptIn - static_shared(kernel), 0);
    case CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT: return CU_SHAREDMEM_CARVEOUT_DEFAULT;
    case CU_FUNC_ATTRIBUTE_CLUSTER_SIZE_MUST_BE_SET:
      return cubin::find_attribute(kernel.attributes, kExplicitCluster) != nullptr;
    case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH: return cluster.x;
    case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT: return cluster.y;
    case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH: return cluster.z;
    default: require(which < CU_FUNC_ATTRIBUTE_MAX); return 0;
  }
}

void set_attribute(FunctionSettings& settings, const cubin::Kernel& kernel, CUfunction_attribute which, int value) {
  require(which >= CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES && which < CU_FUNC_ATTRIBUTE_MAX);
  if (which == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)
    require(value >= 0 && value <= most_dynamic_shared(kernel));
  settings[which] = value;
}

void give_parameter(const cubin::Kernel& kernel, size_t index, size_t* offset, size_t* size) {
  require(index < kernel.parameters.size());
  at(offset) = kernel.parameters[index].offset;
  give(size, kernel.parameters[index].size);
}

int blocks_that_fit(const Function& function, int threads, size_t dynamic_shared) {
  require(threads > 0);
  if (threads > function.attribute(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK) ||
      dynamic_shared > static_cast<size_t>(function.attribute(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES))) {
    return 0;
  }
  const LaunchShape shape{{}, {static_cast<uint32_t>(threads)}, static_cast<uint32_t>(dynamic_shared)};
  return simulator::blocks_per_multiprocessor(architecture(), function.kernel(), shape);
}

}  // namespace

std::shared_ptr<Function> Function::named(const void* handle, const std::shared_ptr<Context>& context) {
  std::shared_ptr<Function> function = find(handle);
  if (!function) {
    const std::shared_ptr<LibraryKernel> kernel = LibraryKernel::find(handle);
    require(kernel != nullptr, CUDA_ERROR_INVALID_HANDLE);
    function = kernel->library->shared_from_this()->module_in(context)->function(kernel->name);
  }
  function->load();
  return function;
}

void Function::load() {
  if (!std::exchange(loaded, true)) arrival = module->context->after_queued_work();
}

const cubin::Kernel& Function::kernel() const {
  require(description.has_value(), CUDA_ERROR_INVALID_HANDLE);
  return *description;
}

int Function::attribute(CUfunction_attribute which) const {
  if (settings.contains(which)) return settings.at(which);
  const FunctionSettings& of_kernel = module->image->kernel_settings[{name, module->context->device}];
  return of_kernel.contains(which) ? of_kernel.at(which) : declared_attribute(*module->image->cubin, kernel(), which);
}

std::string kernel_name(const void* handle) {
  if (const std::shared_ptr<Function> function = Function::find(handle)) return function->name;
  const std::shared_ptr<LibraryKernel> kernel = LibraryKernel::find(handle);
  return kernel ? kernel->name : "";
}

DRIVER_CALL(cuFuncGetModule, CUmodule* module, CUfunction function) {
  at(module) = Function::of(function)->module->handle();
}

DRIVER_CALL(cuFuncGetName, const char** name, CUfunction function) { at(name) = Function::of(function)->name.c_str(); }
DRIVER_CALL(cuFuncLoad, CUfunction function) { Function::of(function)->load(); }
DRIVER_CALL(cuFuncSetCacheConfig, CUfunction function, CUfunc_cache /*preference*/) { Function::of(function); }

DRIVER_CALL(cuFuncIsLoaded, CUfunctionLoadingState* state, CUfunction function) {
  at(state) = Function::of(function)->loaded ? CU_FUNCTION_LOADING_STATE_LOADED : CU_FUNCTION_LOADING_STATE_UNLOADED;
}

DRIVER_CALL(cuFuncGetAttribute, int* value, CUfunction_attribute which, CUfunction function) {
  at(value) = Function::of(function)->attribute(which);
}

DRIVER_CALL(cuFuncSetAttribute, CUfunction handle, CUfunction_attribute which, int value) {
  const std::shared_ptr<Function> function = Function::of(handle);
  set_attribute(function->settings, function->kernel(), which, value);
}

DRIVER_CALL(cuFuncGetParamInfo, CUfunction function, size_t index, size_t* offset, size_t* size) {
  give_parameter(Function::of(function)->kernel(), index, offset, size);
}

DRIVER_CALL(cuKernelGetFunction, CUfunction* function, CUkernel kernel) {
  at(function) = Function::named(LibraryKernel::of(kernel)->handle(), current_context())->handle();
}

DRIVER_CALL(cuKernelGetName, const char** name, CUkernel kernel) { at(name) = LibraryKernel::of(kernel)->name.c_str(); }

DRIVER_CALL(cuKernelGetLibrary, CUlibrary* library, CUkernel kernel) {
  at(library) = LibraryKernel::of(kernel)->library->handle();
}

DRIVER_CALL(cuKernelGetAttribute, int* value, CUfunction_attribute which, CUkernel handle, CUdevice device) {
  const std::shared_ptr<LibraryKernel> kernel = LibraryKernel::of(handle);
  Image& image = *kernel->library->image;
  const FunctionSettings& settings = image.kernel_settings[{kernel->name, system().checked_device(device)}];
  at(value) = settings.contains(which) ? settings.at(which)
                                       : declared_attribute(*image.cubin, image.cubin->kernel(kernel->name), which);
}

DRIVER_CALL(cuKernelSetAttribute, CUfunction_attribute which, int value, CUkernel handle, CUdevice device) {
  const std::shared_ptr<LibraryKernel> kernel = LibraryKernel::of(handle);
  Image& image = *kernel->library->image;
  set_attribute(image.kernel_settings[{kernel->name, system().checked_device(device)}],
                image.cubin->kernel(kernel->name), which, value);
}

DRIVER_CALL(cuKernelSetCacheConfig, CUkernel kernel, CUfunc_cache /*preference*/, CUdevice /*device*/) {
  LibraryKernel::of(kernel);
}

DRIVER_CALL(cuKernelGetParamInfo, CUkernel handle, size_t index, size_t* offset, size_t* size) {
  const std::shared_ptr<LibraryKernel> kernel = LibraryKernel::of(handle);
  give_parameter(kernel->library->image->cubin->kernel(kernel->name), index, offset, size);
}

DRIVER_CALL(cuOccupancyMaxActiveBlocksPerMultiprocessor, int* blocks, CUfunction function, int threads, size_t shared) {
  at(blocks) = blocks_that_fit(*Function::named(function, current_context()), threads, shared);
}

DRIVER_CALL(cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags, int* blocks, CUfunction function, int threads,
            size_t shared, unsigned /*caching*/) {
  do_cuOccupancyMaxActiveBlocksPerMultiprocessor(blocks, function, threads, shared);
}

DRIVER_CALL(cuOccupancyMaxPotentialBlockSize, int* grid, int* block, CUfunction handle, CUoccupancyB2DSize shared_for,
            size_t shared, int limit) {
  const std::shared_ptr<Function> function = Function::named(handle, current_context());
  const int most = function->attribute(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
  int best_blocks = 0, best_threads = 0;
  for (int threads = limit > 0 ? std::min(limit, most) : most; threads > 0; threads = (threads - 1) / 32 * 32) {
    const int blocks = blocks_that_fit(*function, threads, shared_for != nullptr ? shared_for(threads) : shared);
    if (blocks * threads <= best_blocks * best_threads) continue;
    best_blocks = blocks;
    best_threads = threads;
  }
  at(grid) = best_blocks * system().machine->options.multiprocessors;
  at(block) = best_threads;
}

DRIVER_CALL(cuOccupancyAvailableDynamicSMemPerBlock, size_t* shared, CUfunction handle, int blocks, int threads) {
  const std::shared_ptr<Function> function = Function::named(handle, current_context());
  require(blocks > 0 && blocks_that_fit(*function, threads, 0) >= blocks);
  size_t most = function->attribute(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
  while (blocks_that_fit(*function, threads, most) < blocks) --most;
  at(shared) = most;
}

DRIVER_CALL(cuOccupancyMaxActiveClusters, int* clusters, CUfunction handle, const CUlaunchConfig* config) {
  const std::shared_ptr<Function> function = Function::named(handle, current_context());
  const LaunchShape shape = checked_shape(*function, at(config));
  at(clusters) = simulator::resident_blocks(*system().machine, function->kernel(), shape) / shape.cluster.volume();
}

DRIVER_CALL(cuOccupancyMaxPotentialClusterSize, int* size, CUfunction function, const CUlaunchConfig* /*config*/) {
  at(size) = largest_cluster(*Function::named(function, current_context()));
}

}  // namespace warpstop::simulated_cuda
