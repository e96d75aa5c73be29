#include "runtime/cuda/intercept/allocations.h"

#include <algorithm>
#include <array>
#include <utility>

#include "runtime/cuda/intercept/arguments.h"
#include "runtime/cuda/intercept/captures.h"
#include "runtime/cuda/intercept/contexts.h"
#include "support/exceptions.h"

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

// Like a pool's, a tensor's memory is given out again while the launches that used it are still queued.
Allocations::Allocations(device::WriteLog& log)
    : tensors_(records.tensors(),
               {[&log](host::AddressRange tensor, int device) {
                  log.allocated({tensor.start, tensor.size}, device, device::WriteLog::Gap::kNone, /*from_pool=*/true);
                },
                [&log](uint64_t start) { log.freed(start, /*queued=*/true); }}) {}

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
void Allocations::note_entry(CUpti_CallbackId call, const CUpti_CallbackData& data, bool in_stream_order) {
  if (call == CALL(cuMemUnmap)) {
    release(arguments<cuMemUnmap_params>(data).ptr, arguments<cuMemUnmap_params>(data).size,
            [](Kind) { return false; });
  } else if (call == CALL(cuMemFree_v2) || call == CALL(cuMemFreeHost) || call == CALL(cuMemHostUnregister)) {
    // All three take an address, and wait for the context's work unless the memory is a pool's.
    release(arguments<cuMemFree_v2_params>(data).dptr, 1, [](Kind kind) { return kind == Kind::kOfContext; });
  } else if (is_queued_free(call) && !is_being_captured(stream_of_free(data))) {
    begin_queued_release(data, in_stream_order);
  }
}

void Allocations::note_exit(CUpti_CallbackId call, const CUpti_CallbackData& data) {
  const bool succeeded = result_of(data) == CUDA_SUCCESS;
  if (succeeded) records.note_success(call, data);
  if (!is_among(call, calls())) return;
  if (succeeded) {
    for (const auto& [start, gone] : releasing_) {
      records.note_free({start, gone.size}, data.functionName, gone.made);
      const std::lock_guard lock(mutex_);
      if (!live_.contains(start)) cupy_.note_driver_free({start, gone.size});  // another thread may have it by now
    }
  }
  end_release(succeeded);
  if (succeeded) note_allocation(call, data);
}

// Calls that share a case here begin with the same parameters.
void Allocations::note_allocation(CUpti_CallbackId call, const CUpti_CallbackData& data) {
  CUcontext context = owner_of(data.context);
  switch (call) {
    case CALL(cuMemAlloc_v2):
    case CALL(cuMemAllocManaged): {
      const auto& given = arguments<cuMemAlloc_v2_params>(data);
      if (call == CALL(cuMemAlloc_v2)) cupy_.note_driver_allocation({*given.dptr, given.bytesize});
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

/// Launches that were made before this one go on seeing what it frees.
void Allocations::note_graph_launch(const GraphMemory& memory, CUcontext context) {
  for (const uint64_t start : memory.freed) release(start, 1, [](Kind) { return true; });
  for (const auto& [start, gone] : releasing_) records.note_free({start, gone.size}, "a graph", gone.made);
  releasing_.clear();
  for (const auto& [start, size] : memory.allocated) add(start, {size, context, Kind::kOfPool});
}

/// A graph that is launched again gives out the same addresses again.
void Allocations::add(uint64_t start, Allocation allocation) {
  if (allocation.size == 0) return;
  allocation.made = host::this_threads_stack();
  records.note_allocation(start, allocation.made);
  torch_.note_driver_allocation({start, allocation.size}, allocation.made);
  Map reused;
  const std::lock_guard lock(mutex_);
  move_overlapping(live_, start, allocation.size, reused);
  allocation.made_at = reused.contains(start) ? reused[start].made_at : ++version_;
  live_[start] = std::move(allocation);
}

void Allocations::set_access(const cuMemSetAccess_params& given) {
  const std::lock_guard lock(mutex_);
  ++version_;
  for (auto each = live_.lower_bound(given.ptr); each != live_.end() && each->first < given.ptr + given.size; ++each) {
    for (const CUmemAccessDesc& access : std::span(given.desc, given.count)) {
      if (access.location.type != CU_MEM_LOCATION_TYPE_DEVICE) continue;
      each->second.devices &= ~bit_of_device(access.location.id);
      if (access.flags != CU_MEM_ACCESS_FLAGS_PROT_NONE) each->second.devices |= bit_of_device(access.location.id);
    }
  }
}

/// `kept` tells for which kinds of memory the launches that are queued go on seeing it.
void Allocations::release(uint64_t start, uint64_t size, const Kept& kept, const SignalsRef& marker,
                          CUcontext marked_in) {
  const std::scoped_lock locks(no_frees_, mutex_);
  for (auto each = live_.lower_bound(start); each != live_.end() && each->first < start + size;) {
    each->second.freed_at = ++version_;
    if (kept(each->second.kind)) {
      Allocation& departing = (departing_[version_] = *each).second;
      departing.marker = marker;
      departing.marked_in = marked_in;
    }
    releasing_.insert(live_.extract(each++));
  }
}

/// The marker goes before the wait. So if the debugger sets the switch and then finds the marker unreached, the free is
/// sure to wait.
void Allocations::begin_queued_release(const CUpti_CallbackData& data, bool in_stream_order) {
  const Queue queue = Queue::of(data, stream_of_free(data));
  const SignalsRef free_switch = free_switch_of(queue.owner);
  const bool follows = queue.context != nullptr && (in_stream_order || free_switch);
  const SignalsRef marker = follows ? take_signals(queue.owner) : nullptr;
  if (follows) {
    const driver::OwnCalls own(queue.context);
    CU(cuStreamWriteValue32, queue.stream, address_of(&marker->left), 1, 0);
    if (free_switch) CU(cuStreamWaitValue32, queue.stream, address_of(&free_switch->held), 0, CU_STREAM_WAIT_VALUE_EQ);
  }
  const auto kept = [follows](Kind) { return follows; };
  release(arguments<cuMemFreeAsync_params>(data).dptr, 1, kept, marker, queue.owner);
  constexpr size_t kFewDeparting = 64;
  const std::lock_guard lock(mutex_);
  if (departing_.size() < most_departing_) return;
  drop_finished_frees();
  most_departing_ = departing_.size() + kFewDeparting;
}

void Allocations::end_release(bool succeeded) {
  Map released = std::exchange(releasing_, {});
  std::vector<decltype(departing_)::node_type> gone;
  const std::lock_guard lock(mutex_);
  for (const auto& [start, allocation] : released) {
    const auto kept = departing_.find(allocation.freed_at);
    if (kept != departing_.end() && !(succeeded && kept->second.second.marker))
      gone.push_back(departing_.extract(kept));
  }
  if (succeeded || released.empty()) return;
  live_.merge(released);
  ++version_;
}

void Allocations::drop_finished_frees() {
  constexpr size_t kMostUnmarked = 1024;
  size_t unmarked = std::ranges::count_if(departing_, [](const auto& entry) { return !entry.second.second.marker; });
  std::erase_if(departing_, [&](const auto& entry) {
    const SignalsRef& marker = entry.second.second.marker;
    return marker ? std::atomic_ref(marker->left).load() != 0 : unmarked-- > kMostUnmarked;
  });
}

SignalsRef Allocations::free_switch_of(CUcontext context) {
  const std::lock_guard lock(mutex_);
  const auto found = free_switches_.find(context);
  return found != free_switches_.end() ? found->second : nullptr;
}

void Allocations::without_frees(CUcontext context, const std::function<void()>& action) {
  const std::lock_guard no_frees(no_frees_);
  SignalsRef free_switch = free_switch_of(context);
  if (!free_switch) {
    free_switch = take_signals(context);
    const std::lock_guard lock(mutex_);
    free_switches_[context] = free_switch;
  }
  const std::atomic_ref held(free_switch->held);
  const uint32_t before = held.exchange(1);
  const OnLeaving let_go([&] { held = before; });
  action();
}

void Allocations::forget(CUcontext context) {
  const std::lock_guard lock(mutex_);
  ++version_;
  free_switches_.erase(context);
  std::erase_if(departing_, [&](const auto& entry) { return entry.second.second.marked_in == context; });
  std::erase_if(live_, [&](const auto& entry) {
    return entry.second.context == context && entry.second.kind == Kind::kOfContext;
  });
  for (auto& [start, allocation] : live_) {
    if (allocation.context == context) allocation.context = nullptr;
  }
}

/// A pool gives out addresses whose free is still queued, so of those that overlap the oldest counts.
Allocations::Map Allocations::seen_by(uint64_t launched_at) const {
  Map seen = live_, younger;
  const auto comes_later = [&](const Allocation& each) {
    return each.kind == Kind::kOfPool && each.made_at > launched_at;
  };
  std::erase_if(seen, [&](const auto& entry) { return comes_later(entry.second); });
  for (auto each = departing_.rbegin(); each != departing_.rend(); ++each) {
    const auto& [start, allocation] = each->second;
    if (comes_later(allocation) || (!allocation.marker && allocation.freed_at <= launched_at)) continue;
    move_overlapping(seen, start, allocation.size, younger);
    (seen[start] = allocation).marker = nullptr;
  }
  return seen;
}

std::vector<std::pair<uint64_t, uint64_t>> Allocations::usable_in(CUcontext context,
                                                                  std::optional<uint64_t> launched_at) {
  const driver::OwnCalls own(context);
  CUdevice device = 0;
  CU_TRY(cuCtxGetDevice, &device);
  std::unique_lock lock(mutex_);
  drop_finished_frees();
  const Map seen = launched_at ? seen_by(*launched_at) : live_;
  lock.unlock();
  std::vector<std::pair<uint64_t, uint64_t>> usable, of_any_device;
  for (const auto& [start, allocation] : seen) {
    if (allocation.context != context && allocation.context != nullptr) continue;
    if (allocation.kind != Kind::kMapped) {
      (allocation.context == context ? usable : of_any_device).emplace_back(start, allocation.size);
    } else if ((allocation.devices & bit_of_device(device)) != 0) {
      usable.emplace_back(start, allocation.size);
    }
  }
  std::ranges::copy_if(of_any_device, std::back_inserter(usable),
                       [&](const auto& range) { return lies_on(device, range.first); });
  return usable;
}

}  // namespace warpstop::intercept
