#include "runtime/host/torch_allocator.h"

#include <array>
#include <filesystem>

#include "runtime/host/file_symbols.h"
#include "support/error.h"

namespace warpstop::host {
namespace {

constexpr const char* kNoSymbols = "the bounds of tensors, since PyTorch's allocator has been stripped of its symbols";
constexpr const char* kOtherLayout = "the bounds of tensors, which this PyTorch reports in a form that is not known";

// The method is found by its name, since its slot in the virtual table differs between versions.
constexpr std::string_view kAllocatorSymbol = "_ZN3c104cuda20CUDACachingAllocator9allocatorE";
constexpr std::string_view kNativeTableSymbol = "_ZTVN3c104cuda20CUDACachingAllocator6Native22NativeCachingAllocatorE";
constexpr std::string_view kAttachSymbol =
    "_ZN3c104cuda20CUDACachingAllocator6Native22NativeCachingAllocator27attachAllocatorTraceTrackerESt8function";

std::optional<LoadedObject> allocator_library_in(const Stack& stack) {
  for (const uint64_t address : stack.calls ? *stack.calls : ReturnAddresses()) {
    std::optional<LoadedObject> object = object_at(address);
    if (object && std::filesystem::path(object->path).filename().native().starts_with("libc10_cuda")) return object;
  }
  return std::nullopt;
}

}  // namespace

/// How PyTorch's struct of that name begins, from 2.2 on. The first entry that arrives confirms it.
struct TorchAllocator::TraceEntry {
  enum class Action : int32_t {
    kAlloc,
    kFreeRequested,
    kFreeCompleted,  ///< once no other stream uses it
    kSegmentAlloc,
    kSegmentFree,
    kSegmentMap,
    kSegmentUnmap,
  };

  Action action;
  int8_t device;
  uint64_t address;
  std::array<void*, 2> context;
  void* stream;
  uint64_t size;
};

TorchAllocator::TorchAllocator(TensorTracker& tracker) : tracker_(tracker), settled_(!tracker.is_active()) {}

void TorchAllocator::note_driver_allocation(AddressRange range, const Stack& caller) {
  const std::optional<LoadedObject> library = settled_ ? std::nullopt : allocator_library_in(caller);
  if (!library) return;
  // This thread holds its device's lock, and attaching takes every device's. So a second one must not wait here.
  const std::unique_lock lock(attaching_, std::try_to_lock);
  if (!lock || settled_) return;
  first_segment_ = range;
  try {
    attach(*library);
  } catch (const Error&) {
    tracker_.table.note_unknown(kNoSymbols);
  }
  settled_ = true;
}

void TorchAllocator::attach(const LoadedObject& library) {
  const FileSymbols symbols(library);
  const auto variable = symbols.find(kAllocatorSymbol), methods = symbols.find(kNativeTableSymbol);
  const auto method = symbols.find(kAttachSymbol);
  if (!variable || !methods || !method) return tracker_.table.note_unknown(kNoSymbols);
  void* allocator = *reinterpret_cast<void**>(variable->start);
  // The other kinds take each tensor from the driver.
  if (allocator == nullptr || !methods->contains(*static_cast<const uint64_t*>(allocator))) return;
  using Attach = void(void*, std::function<void(const TraceEntry&)>);
  reinterpret_cast<Attach*>(method->start)(
      allocator, [this](const TraceEntry& entry) { tracker_.guarded([&] { track(entry); }); });
}

void TorchAllocator::track(const TraceEntry& entry) {
  using enum TraceEntry::Action;
  const AddressRange range{entry.address, entry.size};
  const bool adds_segment = entry.action == kSegmentAlloc || entry.action == kSegmentMap;
  if (!layout_confirmed_) {
    if (entry.action == kAlloc) return tracker_.table.give_up(kOtherLayout);
    // An expandable segment is mapped in several pieces, and then reported as one.
    const bool is_first = entry.action == kSegmentMap ? range.start == first_segment_.start : range == first_segment_;
    layout_confirmed_ = adds_segment && is_first;
  }
  if (adds_segment) tracker_.table.add_segment(range);
  if (entry.action == kSegmentFree || entry.action == kSegmentUnmap) tracker_.table.remove_segment(range);
  if (entry.action == kAlloc) tracker_.allocated(range, entry.device);
  if (entry.action == kFreeCompleted) tracker_.freed(range.start);
}

}  // namespace warpstop::host
