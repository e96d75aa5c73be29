#include "runtime/cuda/intercept/allocations.h"

#include <algorithm>
#include <array>
#include <utility>

#include "runtime/cuda/intercept/arguments.h"
#include "runtime/cuda/intercept/captures.h"
#include "runtime/cuda/intercept/contexts.h"

namespace warpstop::intercept {
namespace {

uint64_t address_of(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

bool is_queued_free(CUpti_CallbackId call) { return call == CALL(cuMemFreeAsync) || call == CALL(cuMemFreeAsync_ptsz); }

CUstream stream_of_free(const CUpti_CallbackData& data) {
  return meant_stream(arguments<cuMemFreeAsync_params>(data).hStream, data);
}

CUstream stream_of_allocation(CUpti_CallbackId call, const CUpti_CallbackData& data) {
  const bool names_pool = call == CALL(cuMemAllocFromPoolAsync) || call == CALL(cuMemAllocFromPoolAsync_ptsz);
  return meant_stream(names_pool ? arguments<cuMemAllocFromPoolAsync_params>(data).hStream
                                 : arguments<cuMemAllocAsync_params>(data).hStream,
                      data);
}

uint64_t bit_of_device(int device) { return device >= 0 && device < 64 ? uint64_t{1} << device : 0; }

bool lies_on(CUdevice device, uint64_t address) {
  int ordinal = -1;
  return CU_TRY(cuPointerGetAttribute, &ordinal, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, address) == CUDA_SUCCESS &&
         ordinal == device;
}

/// Moves the entries that overlap a range from one map to another.
template <typename Map>
void move_overlapping(Map& from, uint64_t start, uint64_t size, Map& to) {
  auto each = from.lower_bound(start);
  if (each != from.begin() && std::prev(each)->first + std::prev(each)->second.size > start) --each;
  while (each != from.end() && each->first < start + size) to.insert(from.extract(each++));
}

}  // namespace

thread_local Allocations::Map Allocations::releasing_;

// NOLINTNEXTLINE(bugprone-exception-escape): only a missing driver throws.
Allocations::FreeMarker::~FreeMarker() {
  if (context_lives) CU_TRY(cuEventDestroy, event);
}

std::span<const CUpti_CallbackId> Allocations::calls() {
  static constexpr auto kCalls = std::to_array<CUpti_CallbackId>(
      {CALL(cuMemAlloc_v2), CALL(cuMemAllocPitch_v2), CALL(cuMemAllocManaged), CALL(cuMemAllocAsync),
       CALL(cuMemAllocAsync_ptsz), CALL(cuMemAllocFromPoolAsync), CALL(cuMemAllocFromPoolAsync_ptsz),
       CALL(cuMemAllocHost_v2), CALL(cuMemHostAlloc), CALL(cuMemHostRegister_v2), CALL(cuMemMap), CALL(cuMemSetAccess),
       CALL(cuMemFree_v2), CALL(cuMemFreeAsync), CALL(cuMemFreeAsync_ptsz), CALL(cuMemFreeHost),
       CALL(cuMemHostUnregister), CALL(cuMemUnmap)});
  return kCalls;
}

// A free that is captured happens when its graph is launched.
void Allocations::note_entry(CUpti_CallbackId call, const CUpti_CallbackData& data) {
  if (call == CALL(cuMemUnmap)) {
    begin_release(arguments<cuMemUnmap_params>(data).ptr, arguments<cuMemUnmap_params>(data).size);
  } else if (call == CALL(cuMemFreeHost) || call == CALL(cuMemHostUnregister)) {
    begin_release(address_of(arguments<cuMemFreeHost_params>(data).p));
  } else if (call == CALL(cuMemFree_v2) || (is_queued_free(call) && !is_being_captured(stream_of_free(data)))) {
    begin_release(arguments<cuMemFree_v2_params>(data).dptr);
  }
}

void Allocations::note_exit(CUpti_CallbackId call, const CUpti_CallbackData& data, bool in_stream_order) {
  if (!is_among(call, calls())) return;
  Map released = std::exchange(releasing_, {});
  if (result_of(data) != CUDA_SUCCESS) {
    const std::lock_guard lock(mutex_);
    live_.merge(released);
  } else if (is_queued_free(call)) {
    if (in_stream_order && !released.empty()) queue_release(std::move(released), data);
  } else {
    note_allocation(call, data);
  }
}

// Calls that share a case here begin with the same parameters.
void Allocations::note_allocation(CUpti_CallbackId call, const CUpti_CallbackData& data) {
  CUcontext context = owner_of(data.context);
  switch (call) {
    case CALL(cuMemAlloc_v2):
    case CALL(cuMemAllocManaged): {
      const auto& given = arguments<cuMemAlloc_v2_params>(data);
      return add(*given.dptr, {given.bytesize, context});
    }
    case CALL(cuMemAllocAsync):
    case CALL(cuMemAllocAsync_ptsz):
    case CALL(cuMemAllocFromPoolAsync):
    case CALL(cuMemAllocFromPoolAsync_ptsz): {
      const auto& given = arguments<cuMemAllocAsync_params>(data);
      CUstream stream = stream_of_allocation(call, data);
      if (is_being_captured(stream)) return;  // an address with no memory behind it, until its graph is launched
      return add(*given.dptr, {given.bytesize, Queue::of(data, stream).owner, Kind::kOfPool});
    }
    case CALL(cuMemAllocPitch_v2): {
      const auto& given = arguments<cuMemAllocPitch_v2_params>(data);
      return add(*given.dptr, {*given.pPitch * given.Height, context});
    }
    case CALL(cuMemAllocHost_v2):
    case CALL(cuMemHostAlloc): {
      const auto& given = arguments<cuMemAllocHost_v2_params>(data);
      return add(address_of(*given.pp), {given.bytesize, context});
    }
    case CALL(cuMemHostRegister_v2): {
      const auto& given = arguments<cuMemHostRegister_v2_params>(data);
      return add(address_of(given.p), {given.bytesize, context});
    }
    case CALL(cuMemMap): {
      const auto& given = arguments<cuMemMap_params>(data);
      return add(given.ptr, {given.size, context, Kind::kMapped});
    }
    case CALL(cuMemSetAccess): return set_access(arguments<cuMemSetAccess_params>(data));
    default: break;
  }
}

void Allocations::note_graph_launch(const Graph::Memory& memory, CUcontext context) {
  {
    const std::lock_guard lock(mutex_);
    for (const uint64_t start : memory.freed) live_.erase(start);
  }
  for (const auto& [start, size] : memory.allocated) add(start, {size, context, Kind::kOfPool});
}

/// A pool gives out addresses whose free is still queued.
void Allocations::add(uint64_t start, Allocation allocation) {
  if (allocation.size == 0) return;
  Map reused;
  const std::lock_guard lock(mutex_);
  move_overlapping(queued_frees_, start, allocation.size, reused);
  move_overlapping(live_, start, allocation.size, reused);
  live_[start] = std::move(allocation);
}

void Allocations::set_access(const cuMemSetAccess_params& given) {
  const std::lock_guard lock(mutex_);
  for (auto each = live_.lower_bound(given.ptr); each != live_.end() && each->first < given.ptr + given.size; ++each) {
    for (const CUmemAccessDesc& access : std::span(given.desc, given.count)) {
      if (access.location.type != CU_MEM_LOCATION_TYPE_DEVICE) continue;
      each->second.devices &= ~bit_of_device(access.location.id);
      if (access.flags != CU_MEM_ACCESS_FLAGS_PROT_NONE) each->second.devices |= bit_of_device(access.location.id);
    }
  }
}

void Allocations::begin_release(uint64_t start, uint64_t size) {
  const std::lock_guard lock(mutex_);
  for (auto each = live_.lower_bound(start); each != live_.end() && each->first < start + size;) {
    releasing_.insert(live_.extract(each++));
  }
}

void Allocations::queue_release(Map released, const CUpti_CallbackData& data) {
  constexpr size_t kFewQueuedFrees = 64;
  const Queue queue = Queue::of(data, stream_of_free(data));
  released.begin()->second.marker.reset(new FreeMarker{queue.record_event(), queue.owner});
  {
    const std::lock_guard lock(mutex_);
    Map reused;  // by another thread, since the free
    const auto& [start, allocation] = *released.begin();
    move_overlapping(live_, start, allocation.size, reused);
    if (reused.empty()) queued_frees_.merge(released);
    live_.merge(reused);
    if (queued_frees_.size() < most_queued_frees_) return;
    most_queued_frees_ = queued_frees_.size() + kFewQueuedFrees;
  }
  const driver::OwnCalls own(queue.owner);
  drop_finished_frees();
}

void Allocations::drop_finished_frees() {
  std::unique_lock lock(mutex_);
  Map finished = queued_frees_;
  lock.unlock();
  std::erase_if(finished, [](const auto& entry) {
    const FreeMarker& marker = *entry.second.marker;
    return marker.context_lives && CU_TRY(cuEventQuery, marker.event) == CUDA_ERROR_NOT_READY;
  });
  const std::lock_guard again(mutex_);
  for (const auto& [start, allocation] : finished) {
    const auto queued = queued_frees_.find(start);
    if (queued != queued_frees_.end() && queued->second.marker == allocation.marker) queued_frees_.erase(queued);
  }
}

void Allocations::forget(CUcontext context) {
  const std::lock_guard lock(mutex_);
  for (auto& [start, allocation] : queued_frees_) {
    if (allocation.marker->context == context) allocation.marker->context_lives = false;
  }
  std::erase_if(live_, [&](const auto& entry) {
    return entry.second.context == context && entry.second.kind == Kind::kOfContext;
  });
  for (auto& [start, allocation] : live_) {
    if (allocation.context == context) allocation.context = nullptr;
  }
}

std::vector<std::pair<uint64_t, uint64_t>> Allocations::usable_in(CUcontext context) {
  const driver::OwnCalls own(context);
  CUdevice device = 0;
  CU_TRY(cuCtxGetDevice, &device);
  drop_finished_frees();
  std::vector<std::pair<uint64_t, uint64_t>> usable, of_any_device;
  {
    const std::lock_guard lock(mutex_);
    for (const Map* map : {&live_, &queued_frees_}) {
      for (const auto& [start, allocation] : *map) {
        if (allocation.context != context && allocation.context != nullptr) continue;
        if (allocation.kind != Kind::kMapped) {
          (allocation.context == context ? usable : of_any_device).emplace_back(start, allocation.size);
        } else if ((allocation.devices & bit_of_device(device)) != 0) {
          usable.emplace_back(start, allocation.size);
        }
      }
    }
  }
  std::ranges::copy_if(of_any_device, std::back_inserter(usable),
                       [&](const auto& range) { return lies_on(device, range.first); });
  return usable;
}

}  // namespace warpstop::intercept
