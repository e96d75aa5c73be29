#include "runtime/cuda/addresses/saved_addresses.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>

#include "runtime/cuda/device/cuda_device.h"
#include "runtime/cuda/driver/driver.h"
#include "support/sizes.h"

namespace warpstop::cuda {
namespace {

using device::Range;

// The driver maps memory in pages, and takes address space in arenas.
constexpr uint64_t kGpuPage = 2 << 20, kArena = 32 << 20;
// Its first reservation of this size is for the windows, which follow from the first arena's boundary in there: the
// local one is half an arena further on.
constexpr uint64_t kLeastWindowReserve = uint64_t{4} << 30;

/// Where that reservation is to go; 0 for anywhere.
std::atomic<uint64_t> window_reserve_at = 0;

[[maybe_unused]] void* map_steered(void* start, size_t size, int protection, int flags, int file, off_t offset) {
  if (start == nullptr && protection == PROT_NONE && size >= kLeastWindowReserve && window_reserve_at != 0) {
    start = reinterpret_cast<void*>(window_reserve_at.exchange(0));
  }
  return reinterpret_cast<void*>(syscall(SYS_mmap, start, size, protection, flags, file, offset));
}

/// The runs of whole units that hold the regions which `wanted` picks.
std::vector<Range> covering(const snapshot::Manifest& manifest, uint64_t unit,
                            bool (*wanted)(const snapshot::Region&)) {
  std::vector<Range> runs;
  for (const snapshot::Region& region : manifest.regions) {
    if (!wanted(region)) continue;
    const uint64_t start = region.start / unit * unit;
    if (runs.empty() || start > runs.back().start + runs.back().size) runs.push_back({start});
    runs.back().size = round_up(region.end(), unit) - runs.back().start;
  }
  return runs;
}

std::vector<Range> arenas_of(const snapshot::Manifest& manifest) {
  return covering(manifest, kArena, [](const snapshot::Region&) { return true; });
}

std::vector<Range> pages_of(const snapshot::Manifest& manifest) {
  return covering(manifest, kGpuPage, [](const snapshot::Region& region) { return !region.left_out; });
}

/// What was left out stays unmapped, so that a kernel which touches it faults.
void check_left_out(const snapshot::Manifest& manifest) {
  for (const Range& pages : pages_of(manifest)) {
    for (const snapshot::Region& region : manifest.regions) {
      if (region.left_out && region.start < pages.start + pages.size && pages.start < region.end()) {
        throw Error(
            "the allocation at {:#x} was left out but shares a page with another, so a GPU would not notice "
            "an access to it",
            region.start);
      }
    }
  }
}

void reserve_at(Range arenas) {
  CUdeviceptr start = 0;
  CU(cuMemAddressReserve, &start, arenas.size, 0, arenas.start, 0);
  if (start != arenas.start) {
    throw AddressesInUse("the {} at {:#x} are in use in this process, and the driver offers {:#x}",
                         size_text(arenas.size), arenas.start, start);
  }
}

void back_with_memory(Range pages, int ordinal) {
  const CUmemLocation location{CU_MEM_LOCATION_TYPE_DEVICE, ordinal};
  const CUmemAllocationProp kind{.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location = location};
  const CUmemAccessDesc access{location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  CUmemGenericAllocationHandle memory = 0;
  CU(cuMemCreate, &memory, pages.size, &kind, 0);
  CU(cuMemMap, pages.start, pages.size, 0, memory, 0);
  CU(cuMemRelease, memory);  // the mapping keeps it
  CU(cuMemSetAccess, pages.start, pages.size, &access, 1);
}

}  // namespace

void ask_for_windows(const state::Windows& windows) { window_reserve_at = windows.local - kArena / 2; }

std::shared_ptr<device::Device> open_gpu_for(const snapshot::Manifest& manifest, int ordinal) {
  check_left_out(manifest);
  // The driver takes an address that it is given for the lowest that will do, and looks in its own arenas first.
  // So this goes upwards, and comes before a context has any.
  for (const Range& arenas : arenas_of(manifest)) reserve_at(arenas);
  std::shared_ptr<device::Device> gpu = device::open_gpu(ordinal);
  CUcontext context = nullptr;
  CU(cuDevicePrimaryCtxRetain, &context, ordinal);
  const driver::OwnCalls own(context);
  CU(cuCtxSetLimit, CU_LIMIT_STACK_SIZE, manifest.stack_limit);
  for (const Range& pages : pages_of(manifest)) back_with_memory(pages, ordinal);
  return gpu;
}

}  // namespace warpstop::cuda

// No call tells the driver where to put its windows, but its calls to these come to the program's own definitions.
// ThreadSanitizer needs its own, and runs with no GPU.
#ifndef __SANITIZE_THREAD__
extern "C" {
[[gnu::visibility("default")]] void* mmap(void* start, size_t size, int protection, int flags, int file,
                                          off_t offset) noexcept {
  return warpstop::cuda::map_steered(start, size, protection, flags, file, offset);
}
[[gnu::visibility("default"), gnu::alias("mmap")]] void* mmap64(void*, size_t, int, int, int, off64_t) noexcept;
}
#endif
