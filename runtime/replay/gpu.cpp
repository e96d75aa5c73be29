#include "runtime/replay/gpu.h"

#include <sys/mman.h>

#include <algorithm>

#include "instrumentation/driver/driver.h"
#include "runtime/device/cuda_device.h"
#include "support/sizes.h"

namespace warpstop::replay {
namespace {

using device::Range;

/// What every GPU maps memory in.
constexpr uint64_t kGpuPage = 2 << 20;

Range pages_of(const snapshot::Region& region) {
  const uint64_t start = region.start / kGpuPage * kGpuPage;
  return {start, round_up(region.end(), kGpuPage) - start};
}

/// The runs of pages that hold the regions which are, or are not, left out.
std::vector<Range> page_runs(const snapshot::Manifest& manifest, bool left_out) {
  std::vector<Range> runs;
  for (const snapshot::Region& region : manifest.regions) {
    if (region.left_out != left_out) continue;
    const Range pages = pages_of(region);
    if (runs.empty() || pages.start > runs.back().start + runs.back().size) runs.push_back(pages);
    runs.back().size = pages.start + pages.size - runs.back().start;
  }
  return runs;
}

bool overlap(Range a, Range b) { return a.start < b.start + b.size && b.start < a.start + a.size; }

void map_memory(Range range, int ordinal) {
  CUdeviceptr start = 0;
  CU(cuMemAddressReserve, &start, range.size, 0, range.start, 0);
  if (start != range.start) {
    CU(cuMemAddressFree, start, range.size);
    throw Error("the {} at {:#x} are in use in this process", size_text(range.size), range.start);
  }
  const CUmemLocation location{CU_MEM_LOCATION_TYPE_DEVICE, ordinal};
  const CUmemAllocationProp kind{.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location = location};
  const CUmemAccessDesc access{location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  CUmemGenericAllocationHandle memory = 0;
  CU(cuMemCreate, &memory, range.size, &kind, 0);
  CU(cuMemMap, start, range.size, 0, memory, 0);
  CU(cuMemRelease, memory);  // the mapping keeps it
  CU(cuMemSetAccess, start, range.size, &access, 1);
}

}  // namespace

AddressHold::AddressHold(const snapshot::Manifest& manifest)
    : manifest_(manifest), wanted_(page_runs(manifest, false)) {
  // What was left out is held for good, so that a kernel which touches it faults.
  std::vector<Range> all = wanted_;
  std::ranges::copy(page_runs(manifest, true), std::back_inserter(all));
  for (const Range& range : all) {
    void* start = reinterpret_cast<void*>(range.start);
    if (mmap(start, range.size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) == start) {
      held_.push_back(range);
    }
  }
}

AddressHold::~AddressHold() {
  for (const Range& range : held_) munmap(reinterpret_cast<void*>(range.start), range.size);
}

std::shared_ptr<device::Device> AddressHold::open_gpu(int ordinal) {
  for (const Range& absent : page_runs(manifest_, true)) {
    const auto touches = [&](Range range) { return overlap(range, absent); };
    if (std::ranges::count(held_, absent) == 0 || std::ranges::any_of(wanted_, touches)) {
      throw Error("it would not notice an access to what was left out near {:#x}, which shares a page", absent.start);
    }
  }
  std::shared_ptr<device::Device> gpu = device::open_gpu(ordinal);
  CUcontext context = nullptr;
  CU(cuDevicePrimaryCtxRetain, &context, ordinal);
  const driver::OwnCalls own(context);
  CU(cuCtxSetLimit, CU_LIMIT_STACK_SIZE, manifest_.stack_limit);
  for (const Range& range : wanted_) {
    if (std::erase(held_, range) != 0) munmap(reinterpret_cast<void*>(range.start), range.size);
    map_memory(range, ordinal);
  }
  return gpu;
}

}  // namespace warpstop::replay
