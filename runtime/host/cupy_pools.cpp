#include "runtime/host/cupy_pools.h"

#include <dlfcn.h>

#include <array>
#include <memory>

#include "runtime/host/file_symbols.h"
#include "runtime/host/python_frames.h"
#include "support/error.h"

namespace warpstop::host {
namespace {

constexpr const char* kNoPointer = "the bounds of CuPy's arrays, since its module has been stripped of its symbols";
constexpr const char* kNoHook = "the bounds of tensors, since this CuPy has refused a memory hook";
/// Cython calls another module's function through a variable, which it sets when its own module is imported.
constexpr std::string_view kHasHooksSymbol = "_ZL51__pyx_f_4cupy_4cuda_11memory_hook__has_memory_hooks";

using HasHooks = int(int skip_dispatch);
using Handle = void*;  ///< of a Python object

/// PyMethodDef, for a function that takes keywords.
struct Method {
  const char* name;
  Handle (*function)(Handle self, Handle arguments, Handle keywords);
  int flags = 3;
  const char* documentation = nullptr;
};

template <typename Function>
struct Imported {
  explicit Imported(const char* name) : call(reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name))) {}
  Function* call;
};

/// These belong to Python's stable interface.
struct Python {
  Imported<Handle(const char*)> import_module{"PyImport_ImportModule"};
  Imported<Handle(Handle, const char*, const char*, ...)> call_method{"PyObject_CallMethod"};
  Imported<Handle(const Method*, Handle, Handle)> new_function{"PyCFunction_NewEx"};
  Imported<int(Handle, const char*, Handle)> set_attribute{"PyObject_SetAttrString"};
  Imported<int(Handle, const char*, Handle)> set_item{"PyMapping_SetItemString"};
  Imported<Handle(Handle, const char*)> find_item{"PyDict_GetItemString"};
  Imported<unsigned long long(Handle)> number{"PyLong_AsUnsignedLongLongMask"};
  Imported<Handle(const char*, ...)> build_value{"Py_BuildValue"};
  Imported<void(Handle)> release{"Py_DecRef"};
  Imported<void()> clear_error{"PyErr_Clear"};
};

// CuPy gives its callbacks no argument of ours.
const Python* python = nullptr;
CupyPools* the_pools = nullptr;
HasHooks* original_has_hooks = nullptr;
thread_local AddressRange latest_from_driver;

using Reference = std::unique_ptr<void, void (*)(Handle)>;

Reference owned(Handle object) { return {object, python->release.call}; }

/// Hands a function that reads the hook's keywords to `handle`. One that is missing reads as 0, which fits no segment.
Handle serve(Handle keywords, const auto& handle) {
  const auto number = [&](const char* name) -> uint64_t {
    Handle value = keywords != nullptr ? python->find_item.call(keywords, name) : nullptr;
    return value != nullptr ? python->number.call(value) : 0;
  };
  the_pools->tracker().guarded([&] { handle(number); });
  python->clear_error.call();
  return python->build_value.call("");
}

constexpr std::array kHookMethods{
    Method{"alloc_postprocess",
           [](Handle, Handle, Handle keywords) {
             return serve(keywords, [](auto number) {
               the_pools->alloc_postprocess({number("mem_ptr"), number("mem_size")});
             });
           }},
    Method{
        "malloc_postprocess",
        [](Handle, Handle, Handle keywords) {
          return serve(keywords, [](auto number) {
            the_pools->malloc_postprocess({number("mem_ptr"), number("size")}, static_cast<int>(number("device_id")));
          });
        }},
    Method{"free_preprocess",
           [](Handle, Handle, Handle keywords) {
             return serve(keywords, [](auto number) { the_pools->free_preprocess(number("mem_ptr")); });
           }},
};

/// A plain MemoryHook gets the methods, so that it also has those which a later CuPy may add.
bool add_hook_to_this_thread() {
  const Reference module = owned(python->import_module.call("cupy.cuda.memory_hook"));
  const Reference hook = owned(module ? python->call_method.call(module.get(), "MemoryHook", nullptr) : nullptr);
  const Reference hooks = owned(hook ? python->call_method.call(module.get(), "get_memory_hooks", nullptr) : nullptr);
  if (!hooks) return false;
  for (const Method& method : kHookMethods) {
    const Reference function = owned(python->new_function.call(&method, nullptr, nullptr));
    if (!function || python->set_attribute.call(hook.get(), method.name, function.get()) != 0) return false;
  }
  return python->set_item.call(hooks.get(), "warpstop", hook.get()) == 0;
}

int has_hooks(int skip_dispatch) {
  // A thread that Python did not start can lose its Python state, and the hook with it.
  thread_local bool has_added = false;
  const int had_hooks = original_has_hooks(skip_dispatch);
  if (had_hooks < 0 || (had_hooks != 0 && has_added) || !the_pools->tracker().is_active()) return had_hooks;
  has_added = add_hook_to_this_thread();
  if (has_added) return 1;
  python->clear_error.call();
  the_pools->tracker().table.give_up(kNoHook);
  return had_hooks;
}

}  // namespace

CupyPools::CupyPools(TensorTracker& tracker)
    : tracker_(tracker), settled_(!tracker.is_active() || interpreter_code().size == 0) {
  if (settled_) return;
  python = new Python;
  the_pools = this;
  attach_if_imported();
}

void CupyPools::attach_if_imported() {
  const std::optional<LoadedObject> module = settled_ ? std::nullopt : object_named("*/cupy/cuda/memory.*so");
  const std::lock_guard lock(mutex_);
  if (!module || settled_) return;
  std::optional<AddressRange> variable;
  try {
    variable = FileSymbols(*module).find(kHasHooksSymbol);
  } catch (const Error&) {
    // It is the same as having no symbols.
  }
  if (!variable) {
    settled_ = true;
    return tracker_.table.note_unknown(kNoPointer);
  }
  const std::atomic_ref pointer(*reinterpret_cast<HasHooks**>(variable->start));
  original_has_hooks = pointer;
  settled_ = original_has_hooks != nullptr;  // or else its import is still under way
  if (settled_) pointer = has_hooks;
}

void CupyPools::note_driver_allocation(AddressRange range) {
  note_driver_free(range);  // a context that is destroyed frees its memory with no call for it
  latest_from_driver = range;
  attach_if_imported();
}

void CupyPools::note_driver_free(AddressRange range) {
  const std::lock_guard lock(mutex_);
  for (auto each = segments_.upper_bound(range.start); each != segments_.end() && each->second.start < range.end();)
    tracker_.table.remove_segment(segments_.extract(each++).mapped());
}

void CupyPools::alloc_postprocess(AddressRange segment) {
  // PyTorch's allocator may have been the one that asked the driver.
  if (segment.size == 0 || segment != std::exchange(latest_from_driver, {}) ||
      tracker_.table.is_in_segment(segment.start))
    return;
  const std::lock_guard lock(mutex_);
  segments_[segment.end()] = segment;
  tracker_.table.add_segment(segment);
}

bool CupyPools::has_segment_for(uint64_t address) {
  const std::lock_guard lock(mutex_);
  const auto found = segments_.upper_bound(address);
  return found != segments_.end() && found->second.contains(address);
}

void CupyPools::malloc_postprocess(AddressRange array, int device) {
  if (has_segment_for(array.start)) tracker_.allocated(array, device);
}

void CupyPools::free_preprocess(uint64_t start) {
  if (has_segment_for(start)) tracker_.freed(start);
}

}  // namespace warpstop::host
