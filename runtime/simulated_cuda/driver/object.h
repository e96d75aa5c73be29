#pragma once

#include <map>
#include <memory>
#include <vector>

#include "runtime/simulated_cuda/failure.h"

namespace warpstop::simulated_cuda {

/// The base of what a program names by a handle, which is the object's address. A handle is looked up before it is
/// used, so a stale or wrong one is an error and no crash.
template <typename T, typename Handle, CUresult kIfUnknown = CUDA_ERROR_INVALID_HANDLE>
class Object : public std::enable_shared_from_this<T> {
 public:
  Object(const Object&) = delete;
  Object& operator=(const Object&) = delete;

  /// Null if the handle names no T.
  static std::shared_ptr<T> find(const void* handle) {
    const auto found = live().find(handle);
    return found == live().end() ? nullptr : found->second.object->shared_from_this();
  }

  static std::shared_ptr<T> of(Handle handle) {
    std::shared_ptr<T> object = find(handle);
    require(object != nullptr, kIfUnknown);
    return object;
  }

  static std::vector<std::shared_ptr<T>> all() {
    std::vector<std::shared_ptr<T>> objects;
    for (const auto& [handle, entry] : live()) objects.push_back(entry.object->shared_from_this());
    return objects;
  }

  Handle handle() { return reinterpret_cast<Handle>(this); }

  /// Keeps the object alive until destroy(), for a program that now owns it.
  Handle hand_over() {
    live().at(this).owner = this->shared_from_this();
    return handle();
  }

  /// Ends the handle. Queued work may still hold the object.
  void destroy() { const auto entry = live().extract(this); }

 protected:
  Object() { live()[this].object = this; }
  ~Object() { live().erase(this); }

 private:
  struct Entry {
    Object* object = nullptr;
    std::shared_ptr<T> owner;
  };

  static std::map<const void*, Entry>& live() {
    static auto& entries = *new std::map<const void*, Entry>;
    return entries;
  }
};

}  // namespace warpstop::simulated_cuda
