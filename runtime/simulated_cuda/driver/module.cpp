// Modules and libraries: loading them, and finding what is in them.

#include "runtime/simulated_cuda/driver/module.h"

#include "runtime/simulated_cuda/driver/callbacks.h"
#include "runtime/simulated_cuda/driver/images.h"
#include "runtime/simulated_cuda/driver/memory.h"
#include "support/files.h"

namespace warpstop::simulated_cuda {
namespace {

bool is_managed(const cubin::Symbol& symbol) {
  constexpr unsigned kManagedFlag = 4;
  return (symbol.entry.st_other & kManagedFlag) != 0;
}

bool loads_eagerly() {
  const char* mode = std::getenv("CUDA_MODULE_LOADING");
  return mode != nullptr && std::string_view(mode) == "EAGER";
}

void announce_module(CUpti_CallbackIdResource event, const Module& module) {
  const ByteView bytes = module.image->cubin->image();
  CUpti_ModuleResourceData data{module.number, bytes.size(), reinterpret_cast<const char*>(bytes.data())};
  announce_resource(event, module.context->handle(), &data);
}

void add_variables(const Module& module) {
  Image& image = *module.image;
  const bool is_first_module = !std::exchange(image.managed_initialized, true);
  for (const cubin::Variable& variable : image.cubin->variables()) {
    const device::Range range{module.program->address_of(*variable.symbol), variable.symbol->entry.st_size};
    if (!is_managed(*variable.symbol)) {
      Allocations::get().add({Allocation::Kind::kVariable, range, module.context->device, module.context.get()});
    } else if (is_first_module) {
      std::memcpy(reinterpret_cast<void*>(range.start), module.program->bytes_in_section(*variable.symbol).data(),
                  range.size);
    }
  }
}

CompileOptions compile_options(unsigned count, const CUjit_option* options, void** values) {
  CompileOptions chosen;
  for (unsigned i = 0; i < array_at(options, count).size(); ++i) {
    const bool on = static_cast<int>(address_of(values[i])) != 0;
    if (options[i] == CU_JIT_GENERATE_LINE_INFO) chosen.lines = on;
    if (options[i] == CU_JIT_GENERATE_DEBUG_INFO) chosen.debug = on;
    const bool is_log = options[i] == CU_JIT_INFO_LOG_BUFFER || options[i] == CU_JIT_ERROR_LOG_BUFFER;
    if (is_log && values[i] != nullptr) *static_cast<char*>(values[i]) = 0;
  }
  return chosen;
}

std::shared_ptr<Image> make_image(ByteView bytes, CompileOptions options = {}) {
  std::shared_ptr<const cubin::Cubin> cubin;
  {
    const Unlocked while_compiling(system().mutex);
    cubin = cubin_for(bytes, system().settings.sm, options);
  }
  return std::make_shared<Image>(std::move(cubin));
}

Bytes image_in_file(const char* path) {
  try {
    return read_file(&at(path));
  } catch (const Error&) {
    throw Failure{CUDA_ERROR_FILE_NOT_FOUND};
  }
}

CUlibrary make_library(std::shared_ptr<Image> image) {
  const auto library = std::make_shared<Library>();
  library->image = std::move(image);
  if (loads_eagerly() && current_handle() != nullptr) library->module_in(current_context());
  return library->hand_over();
}

void give_range(CUdeviceptr* start, size_t* size, device::Range range) {
  give(start, range.start);
  give(size, range.size);
}

}  // namespace

Image::Image(std::shared_ptr<const cubin::Cubin> parsed) : cubin(std::move(parsed)) {
  for (const cubin::Variable& variable : cubin->variables()) {
    if (!is_managed(*variable.symbol)) continue;
    managed[variable.symbol] = Allocations::get().allocate_on_host(
        Allocation::Kind::kManaged, variable.symbol->entry.st_size, nullptr, CU_MEM_ATTACH_GLOBAL);
  }
}

Image::~Image() {
  for (const auto& [symbol, start] : managed) Allocations::get().remove(start);
}

std::shared_ptr<Module> Module::load(std::shared_ptr<Image> image, const std::shared_ptr<Context>& context) {
  context->drain();
  context->check();
  auto module = std::make_shared<Module>();
  try {
    module->program = std::make_shared<simulator::Program>(system().machine, image->cubin, image->managed);
  } catch (const Error& error) {
    refuse(error.what(), CUDA_ERROR_INVALID_IMAGE);
  }
  module->context = context;
  module->image = std::move(image);
  module->number = ++context->modules_loaded;
  add_variables(*module);
  module->hand_over();
  announce_module(CUPTI_CBID_RESOURCE_MODULE_LOADED, *module);
  return module;
}

void Module::unload() {
  context->drain();
  announce_module(CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING, *this);
  for (const cubin::Variable& variable : image->cubin->variables()) {
    if (!is_managed(*variable.symbol)) Allocations::get().remove(program->address_of(*variable.symbol));
  }
  for (const auto& [name, function] : std::exchange(functions, {})) function->destroy();
  destroy();
}

std::shared_ptr<Function> Module::function(std::string_view name) {
  if (const auto known = functions.find(name); known != functions.end()) return known->second;
  const cubin::Symbol* symbol = image->cubin->find_symbol(name);
  require(symbol != nullptr && symbol->is_function() && symbol->is_defined() && symbol->entry.st_value == 0,
          CUDA_ERROR_NOT_FOUND);
  const auto made = std::make_shared<Function>();
  made->first_words[0] = program->address_of(*symbol);
  made->module = shared_from_this();
  made->name = name;
  made->loaded = loads_eagerly();
  if (symbol->is_kernel()) made->description = image->cubin->kernel(symbol->name);
  return functions[made->name] = made;
}

device::Range Module::variable(std::string_view name) const {
  const cubin::Symbol* symbol = image->cubin->find_symbol(name);
  require(symbol != nullptr && !symbol->is_function() && !symbol->is_section() && program->address_of(*symbol) != 0,
          CUDA_ERROR_NOT_FOUND);
  return {program->address_of(*symbol), symbol->entry.st_size};
}

std::shared_ptr<Module> Library::module_in(const std::shared_ptr<Context>& context) {
  const Context* key = context.get();
  system().scheduler.wait_until([&] { return !modules.contains(key) || modules[key]; });
  if (modules[key]) return modules[key];
  try {
    const std::shared_ptr<Module> module = Module::load(image, context);
    return modules[key] = module;
  } catch (...) {
    modules.erase(key);
    throw;
  }
}

std::shared_ptr<LibraryKernel> Library::kernel(std::string_view name) {
  if (const auto known = kernels.find(name); known != kernels.end()) return known->second;
  const cubin::Symbol* symbol = image->cubin->find_symbol(name);
  require(symbol != nullptr && symbol->is_kernel(), CUDA_ERROR_NOT_FOUND);
  const auto made = std::make_shared<LibraryKernel>();
  made->library = this;
  made->name = name;
  return kernels[made->name] = made;
}

void unload_modules(const Context& context) {
  for (const auto& library : Library::all()) library->modules.erase(&context);
  for (const auto& module : Module::all()) {
    if (module->context.get() == &context) module->unload();
  }
}

DRIVER_CALL(cuModuleLoadDataEx, CUmodule* module, const void* image, unsigned count, CUjit_option* options,
            void** values) {
  const std::shared_ptr<Context> context = current_context();
  at(module) = Module::load(make_image(image_at(image), compile_options(count, options, values)), context)->handle();
}

DRIVER_CALL(cuModuleLoadData, CUmodule* module, const void* image) {
  do_cuModuleLoadDataEx(module, image, 0, nullptr, nullptr);
}
DRIVER_SYMBOL(cuModuleLoadFatBinary, do_cuModuleLoadData)

DRIVER_CALL(cuModuleLoad, CUmodule* module, const char* path) {
  const std::shared_ptr<Context> context = current_context();
  at(module) = Module::load(make_image(image_in_file(path)), context)->handle();
}

DRIVER_CALL(cuModuleUnload, CUmodule module) { Module::of(module)->unload(); }

DRIVER_CALL(cuModuleGetLoadingMode, CUmoduleLoadingMode* mode) {
  at(mode) = loads_eagerly() ? CU_MODULE_EAGER_LOADING : CU_MODULE_LAZY_LOADING;
}

DRIVER_CALL(cuModuleGetFunction, CUfunction* handle, CUmodule module, const char* name) {
  const std::shared_ptr<Function> function = Module::of(module)->function(&at(name));
  function->load();
  at(handle) = function->handle();
}

DRIVER_CALL(cuModuleGetFunctionCount, unsigned* count, CUmodule module) {
  at(count) = Module::of(module)->image->cubin->kernel_symbols().size();
}

DRIVER_CALL(cuModuleEnumerateFunctions, CUfunction* functions, unsigned count, CUmodule handle) {
  const std::shared_ptr<Module> module = Module::of(handle);
  const std::vector<const cubin::Symbol*> symbols = module->image->cubin->kernel_symbols();
  for (size_t i = 0; i < std::min(array_at(functions, count).size(), symbols.size()); ++i) {
    functions[i] = module->function(symbols[i]->name)->handle();
  }
}

DRIVER_CALL(cuModuleGetGlobal, CUdeviceptr* start, size_t* size, CUmodule module, const char* name) {
  give_range(start, size, Module::of(module)->variable(&at(name)));
}

DRIVER_CALL(cuLibraryLoadData, CUlibrary* library, const void* image, CUjit_option* options, void** values,
            unsigned count, CUlibraryOption* /*hints*/, void** /*hint_values*/, unsigned /*hint_count*/) {
  at(library) = make_library(make_image(image_at(image), compile_options(count, options, values)));
}

DRIVER_CALL(cuLibraryLoadFromFile, CUlibrary* library, const char* path, CUjit_option* options, void** values,
            unsigned count, CUlibraryOption* /*hints*/, void** /*hint_values*/, unsigned /*hint_count*/) {
  at(library) = make_library(make_image(image_in_file(path), compile_options(count, options, values)));
}

DRIVER_CALL(cuLibraryUnload, CUlibrary handle) {
  const std::shared_ptr<Library> library = Library::of(handle);
  library->destroy();
  library->kernels.clear();
  for (const auto& [context, module] : std::exchange(library->modules, {})) {
    if (module) module->unload();
  }
}

DRIVER_CALL(cuLibraryGetModule, CUmodule* module, CUlibrary library) {
  at(module) = Library::of(library)->module_in(current_context())->handle();
}

DRIVER_CALL(cuLibraryGetKernel, CUkernel* kernel, CUlibrary library, const char* name) {
  at(kernel) = Library::of(library)->kernel(&at(name))->handle();
}

DRIVER_CALL(cuLibraryGetKernelCount, unsigned* count, CUlibrary library) {
  at(count) = Library::of(library)->image->cubin->kernel_symbols().size();
}

DRIVER_CALL(cuLibraryEnumerateKernels, CUkernel* kernels, unsigned count, CUlibrary handle) {
  const std::shared_ptr<Library> library = Library::of(handle);
  const std::vector<const cubin::Symbol*> symbols = library->image->cubin->kernel_symbols();
  for (size_t i = 0; i < std::min(array_at(kernels, count).size(), symbols.size()); ++i) {
    kernels[i] = library->kernel(symbols[i]->name)->handle();
  }
}

DRIVER_CALL(cuLibraryGetGlobal, CUdeviceptr* start, size_t* size, CUlibrary library, const char* name) {
  give_range(start, size, Library::of(library)->module_in(current_context())->variable(&at(name)));
}
DRIVER_SYMBOL(cuLibraryGetManaged, do_cuLibraryGetGlobal)

}  // namespace warpstop::simulated_cuda
