#include "runtime/cuda/intercept/modules.h"

#include <algorithm>
#include <set>

#include "runtime/cuda/driver/launching.h"
#include "runtime/cuda/intercept/contexts.h"
#include "support/error.h"

namespace warpstop::intercept {
namespace {

struct Loading {
  unsigned count = 0;
  uint32_t last = 0;
};
thread_local Loading loading;

std::set<std::string_view> kernel_names(CUmodule module) {
  unsigned count = 0;
  CU(cuModuleGetFunctionCount, &count, module);
  std::vector<CUfunction> functions(count);
  CU(cuModuleEnumerateFunctions, functions.data(), count, module);
  std::set<std::string_view> names;
  for (CUfunction function : functions) {
    const char* name = nullptr;
    CU(cuFuncGetName, &name, function);
    names.insert(name);
  }
  return names;
}

std::set<std::string_view> kernel_names(const cubin::Cubin& cubin) {
  std::set<std::string_view> names;
  for (const cubin::Symbol* symbol : cubin.kernel_symbols()) names.insert(symbol->name);
  return names;
}

/// The one image among some that a module can have come from. Identical ones count as one.
std::shared_ptr<LoadedModule> recognise(CUmodule module, std::vector<std::shared_ptr<LoadedModule>> candidates) {
  if (candidates.size() > 1) {
    const std::set<std::string_view> names = kernel_names(module);
    std::erase_if(candidates, [&](const auto& candidate) { return kernel_names(*candidate->cubin()) != names; });
  }
  for (size_t i = 1; i < candidates.size(); ++i) {
    if (!std::ranges::equal(candidates[i]->cubin()->image(), candidates[0]->cubin()->image())) return nullptr;
  }
  return candidates.empty() ? nullptr : candidates.front();
}

}  // namespace

std::shared_ptr<const cubin::Cubin> LoadedModule::cubin() {
  const std::lock_guard lock(mutex_);
  if (!cubin_) cubin_ = cubin::Cubin::parse(image_->view(), image_);
  return cubin_;
}

bool LoadedModule::may_define(std::string_view symbol) {
  const std::lock_guard lock(mutex_);
  return cubin_ ? cubin_->find_symbol(symbol) != nullptr : image_->contains(symbol);
}

uint32_t Function::resident_blocks(const LaunchShape& shape) const {
  const std::tuple key(shape.block.volume(), shape.dynamic_shared, shape.cluster.volume());
  std::unique_lock lock(mutex);
  if (const auto known = residence.find(key); known != residence.end()) return known->second;
  lock.unlock();
  const uint32_t blocks = driver::resident_blocks(handle, shape);
  lock.lock();
  if (blocks > 0 && !shape.cooperative) residence[key] = blocks;  // the program may yet change the attributes
  return blocks;
}

const cubin::Kernel& Function::code() const {
  if (!image) throw Refusal("several loaded modules could be its own, so its code is not known");
  const std::lock_guard lock(mutex);
  if (!parsed) parsed = image->cubin()->kernel(name);
  return *parsed;
}

std::shared_ptr<LoadedModule> Modules::add(CUcontext context, uint32_t number, ByteView image) {
  const std::lock_guard lock(mutex_);
  loading = {loading.count + 1, ++last_id_};
  return images_[last_id_] = std::make_shared<LoadedModule>(last_id_, context, number, image);
}

std::vector<uint32_t> Modules::remove(CUcontext context, std::optional<uint32_t> number) {
  const std::lock_guard lock(mutex_);
  std::vector<uint32_t> ids;
  for (const auto& [id, image] : images_) {
    if (image->context == context && number.value_or(image->number) == image->number) ids.push_back(id);
  }
  for (const uint32_t id : ids) {
    images_.erase(id);
    ties_.erase(id);
    // The driver will hand the same addresses out again.
    std::erase_if(functions_, [&](const auto& entry) { return !entry.second->image || entry.second->image->id == id; });
  }
  return ids;
}

void Modules::begin_loading() { loading = {}; }

bool Modules::has_loaded() { return loading.count == 1; }

void Modules::end_loading(CUmodule module) {
  const std::lock_guard lock(mutex_);
  if (has_loaded() && module != nullptr) ties_[loading.last] = module;
  loading = {};
}

std::shared_ptr<LoadedModule> Modules::image_of(CUcontext context, CUmodule module, std::string_view kernel) {
  std::vector<std::shared_ptr<LoadedModule>> candidates;
  {
    const std::lock_guard lock(mutex_);
    for (const auto& [id, tied] : ties_) {
      if (tied == module && images_.contains(id) && images_[id]->may_define(kernel)) return images_[id];
    }
    for (const auto& [id, image] : images_) {
      if (owner_of(image->context) == context && !ties_.contains(id) && image->may_define(kernel))
        candidates.push_back(image);
    }
  }
  // The driver is never called under the lock, which its own callbacks take.
  std::shared_ptr<LoadedModule> image = recognise(module, std::move(candidates));
  const std::lock_guard lock(mutex_);
  if (image) ties_[image->id] = module;
  return image;
}

std::shared_ptr<const Function> Modules::identify(CUcontext context, CUfunction handle) {
  {
    const std::lock_guard lock(mutex_);
    if (const auto known = functions_.find({context, handle}); known != functions_.end()) return known->second;
  }
  const driver::CurrentContext current(context);
  const auto made = std::make_shared<Function>();
  Function& function = *made;
  function.handle = handle;
  begin_loading();
  if (CU_TRY(cuFuncGetModule, &function.module, handle) != CUDA_SUCCESS) {
    CU(cuKernelGetFunction, &function.handle, reinterpret_cast<CUkernel>(handle));
    CU(cuFuncGetModule, &function.module, function.handle);
  }
  CU(cuFuncLoad, function.handle);
  end_loading(function.module);
  const char* name = nullptr;
  CU(cuFuncGetName, &name, function.handle);
  function.name = name;
  function.image = image_of(context, function.module, function.name);

  const std::lock_guard lock(mutex_);
  return functions_[{context, handle}] = made;
}

}  // namespace warpstop::intercept
