#include "instrumentation/intercept/allocations.h"

#include <array>

#include "instrumentation/intercept/arguments.h"

namespace warpstop::intercept {
namespace {

uint64_t address_of(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

}  // namespace

std::span<const CUpti_CallbackId> Allocations::calls() {
  static constexpr auto kCalls = std::to_array<CUpti_CallbackId>(
      {CALL(cuMemAlloc_v2), CALL(cuMemAllocPitch_v2), CALL(cuMemAllocManaged), CALL(cuMemAllocAsync),
       CALL(cuMemAllocAsync_ptsz), CALL(cuMemAllocFromPoolAsync), CALL(cuMemAllocFromPoolAsync_ptsz),
       CALL(cuMemAllocHost_v2), CALL(cuMemHostAlloc), CALL(cuMemHostRegister_v2), CALL(cuMemMap), CALL(cuMemFree_v2),
       CALL(cuMemFreeAsync), CALL(cuMemFreeAsync_ptsz), CALL(cuMemFreeHost), CALL(cuMemHostUnregister),
       CALL(cuMemUnmap)});
  return kCalls;
}

// Calls that share a case here begin with the same parameters.
void Allocations::note_allocation(CUpti_CallbackId call, const CUpti_CallbackData& data) {
  switch (call) {
    case CALL(cuMemAlloc_v2):
    case CALL(cuMemAllocManaged):
    case CALL(cuMemAllocAsync):
    case CALL(cuMemAllocAsync_ptsz):
    case CALL(cuMemAllocFromPoolAsync):
    case CALL(cuMemAllocFromPoolAsync_ptsz): {
      const auto& given = arguments<cuMemAlloc_v2_params>(data);
      return add(*given.dptr, given.bytesize, data.context);
    }
    case CALL(cuMemAllocPitch_v2): {
      const auto& given = arguments<cuMemAllocPitch_v2_params>(data);
      return add(*given.dptr, *given.pPitch * given.Height, data.context);
    }
    case CALL(cuMemAllocHost_v2):
    case CALL(cuMemHostAlloc): {
      const auto& given = arguments<cuMemAllocHost_v2_params>(data);
      return add(address_of(*given.pp), given.bytesize, data.context);
    }
    case CALL(cuMemHostRegister_v2): {
      const auto& given = arguments<cuMemHostRegister_v2_params>(data);
      return add(address_of(given.p), given.bytesize, data.context);
    }
    case CALL(cuMemMap):
      return add(arguments<cuMemMap_params>(data).ptr, arguments<cuMemMap_params>(data).size, data.context);
    default: break;
  }
}

void Allocations::note_release(CUpti_CallbackId call, const CUpti_CallbackData& data) {
  switch (call) {
    case CALL(cuMemUnmap):
      return remove(arguments<cuMemUnmap_params>(data).ptr, arguments<cuMemUnmap_params>(data).size);
    case CALL(cuMemFree_v2):
    case CALL(cuMemFreeAsync):
    case CALL(cuMemFreeAsync_ptsz): return remove(arguments<cuMemFree_v2_params>(data).dptr);
    case CALL(cuMemFreeHost):
    case CALL(cuMemHostUnregister): return remove(address_of(arguments<cuMemFreeHost_params>(data).p));
    default: break;
  }
}

void Allocations::add(uint64_t start, uint64_t size, CUcontext context) {
  const std::lock_guard lock(mutex_);
  if (size > 0) live_[start] = {size, context};
}

void Allocations::remove(uint64_t start, uint64_t size) {
  const std::lock_guard lock(mutex_);
  live_.erase(live_.lower_bound(start), live_.lower_bound(start + size));
}

void Allocations::forget(CUcontext context) {
  const std::lock_guard lock(mutex_);
  std::erase_if(live_, [&](const auto& entry) { return entry.second.context == context; });
}

std::vector<std::pair<uint64_t, uint64_t>> Allocations::made_in(CUcontext context) {
  const std::lock_guard lock(mutex_);
  std::vector<std::pair<uint64_t, uint64_t>> all;
  for (const auto& [start, allocation] : live_) {
    if (allocation.context == context) all.emplace_back(start, allocation.size);
  }
  return all;
}

}  // namespace warpstop::intercept
