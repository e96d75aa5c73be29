#pragma once

#include "runtime/simulated_cuda/driver/context.h"
#include "runtime/simulator/program.h"

namespace warpstop::simulated_cuda {

struct Module;
using FunctionSettings = std::map<CUfunction_attribute, int>;

/// What all the modules that come from one image share.
struct Image {
  explicit Image(std::shared_ptr<const cubin::Cubin> parsed);
  ~Image();
  Image(const Image&) = delete;
  Image& operator=(const Image&) = delete;

  const std::shared_ptr<const cubin::Cubin> cubin;
  simulator::OutsideVariables managed;
  bool managed_initialized = false;
  /// What cuKernelSetAttribute has set, by kernel and device.
  std::map<std::pair<std::string, int>, FunctionSettings> kernel_settings;
};

/// A kernel or a device function of a module.
struct Function : Object<Function, CUfunction> {
  /// Takes a CUfunction, or a CUkernel, which stands for its function in a context. Loads its code.
  static std::shared_ptr<Function> named(const void* handle, const std::shared_ptr<Context>& context);

  /// Lazy loading returns at once, but the code arrives only after the work that its context has queued.
  void load();
  /// Throws Failure for a device function.
  const cubin::Kernel& kernel() const;
  int attribute(CUfunction_attribute which) const;

  /// The first is the value of a pointer to the function. No call gives that, so debuggers look for it here.
  std::array<uint64_t, 32> first_words{};
  std::shared_ptr<Module> module;
  std::string name;
  std::optional<cubin::Kernel> description;
  bool loaded = false;
  TaskRef arrival;  ///< of its code, which its launches wait for
  FunctionSettings settings;
  /// What the calls before cuLaunchGrid have set.
  LaunchShape staged_shape;
  Bytes staged_parameters;
};

struct Module : Object<Module, CUmodule> {
  /// Waits for all work of the context first, as the real driver does.
  static std::shared_ptr<Module> load(std::shared_ptr<Image> image, const std::shared_ptr<Context>& context);
  void unload();

  /// Both throw Failure if there is none of that name.
  std::shared_ptr<Function> function(std::string_view name);
  device::Range variable(std::string_view name) const;

  std::shared_ptr<Context> context;
  std::shared_ptr<Image> image;
  std::shared_ptr<simulator::Program> program;
  uint32_t number = 0;  ///< for CUPTI
  std::map<std::string, std::shared_ptr<Function>, std::less<>> functions;
};

struct Library;

struct LibraryKernel : Object<LibraryKernel, CUkernel> {
  Library* library = nullptr;
  std::string name;
};

/// An image that becomes a module in each context that uses it.
struct Library : Object<Library, CUlibrary> {
  std::shared_ptr<Module> module_in(const std::shared_ptr<Context>& context);
  std::shared_ptr<LibraryKernel> kernel(std::string_view name);

  std::shared_ptr<Image> image;
  std::map<const Context*, std::shared_ptr<Module>> modules;  ///< null while one is being loaded
  std::map<std::string, std::shared_ptr<LibraryKernel>, std::less<>> kernels;
};

/// Of a CUfunction or a CUkernel. Empty for any other handle.
std::string kernel_name(const void* handle);
void unload_modules(const Context& context);

}  // namespace warpstop::simulated_cuda
