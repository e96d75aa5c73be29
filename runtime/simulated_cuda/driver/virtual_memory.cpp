// Virtual memory management: addresses and memory are made apart, and then mapped.

#include "runtime/simulated_cuda/driver/entry.h"
#include "runtime/simulated_cuda/driver/memory.h"

namespace warpstop::simulated_cuda {
namespace {

constexpr uint64_t kGranularity = 2 << 20;

struct PhysicalMemory : Object<PhysicalMemory, void*, CUDA_ERROR_INVALID_VALUE> {
  static std::shared_ptr<PhysicalMemory> named(CUmemGenericAllocationHandle handle) {
    return of(reinterpret_cast<void*>(handle));
  }

  CUmemAllocationProp properties{};
  std::shared_ptr<Storage> storage;
};

std::set<device::Range>& reservations() {
  static auto& all = *new std::set<device::Range>;
  return all;
}

bool is_granular(uint64_t size) { return size > 0 && size % kGranularity == 0; }

/// The mappings that make up a range exactly.
std::vector<Allocation> mappings_of(Address start, uint64_t size) {
  std::vector<Allocation> mappings;
  Address next = start;
  while (next - start < size) {
    mappings.push_back(Allocations::get().starting_at(next, {Allocation::Kind::kMapped}));
    next += mappings.back().range.size;
  }
  require(size > 0 && next - start == size);
  return mappings;
}

}  // namespace

DRIVER_CALL(cuMemGetAllocationGranularity, size_t* granularity, const CUmemAllocationProp* /*properties*/,
            CUmemAllocationGranularity_flags /*option*/) {
  at(granularity) = kGranularity;
}

/// The address that is asked for is only a hint, and is not taken.
DRIVER_CALL(cuMemAddressReserve, CUdeviceptr* start, size_t size, size_t alignment, CUdeviceptr /*hint*/,
            unsigned long long flags) {
  constexpr uint64_t kLargest = System::kDeviceAddresses.size / 16;
  require(is_granular(size) && (alignment & (alignment - 1)) == 0 && flags == 0);
  require(size <= kLargest && alignment <= kLargest, CUDA_ERROR_OUT_OF_MEMORY);
  at(start) = system().machine->memory.reserve(size, std::max(alignment, kGranularity));
  reservations().insert({*start, size});
}

DRIVER_CALL(cuMemAddressFree, CUdeviceptr start, size_t size) {
  require(!Allocations::get().overlaps({start, size}) && reservations().erase({start, size}) == 1);
}

DRIVER_CALL(cuMemCreate, CUmemGenericAllocationHandle* handle, size_t size, const CUmemAllocationProp* properties,
            unsigned long long flags) {
  require(is_granular(size) && flags == 0);
  const auto memory = std::make_shared<PhysicalMemory>();
  memory->properties = at(properties);
  memory->storage = std::make_shared<Storage>(size, Storage::Place::kDevice);
  at(handle) = address_of(memory->hand_over());
}

DRIVER_CALL(cuMemRelease, CUmemGenericAllocationHandle handle) { PhysicalMemory::named(handle)->destroy(); }

DRIVER_CALL(cuMemGetAllocationPropertiesFromHandle, CUmemAllocationProp* properties,
            CUmemGenericAllocationHandle handle) {
  at(properties) = PhysicalMemory::named(handle)->properties;
}

DRIVER_CALL(cuMemMap, CUdeviceptr start, size_t size, size_t offset, CUmemGenericAllocationHandle handle,
            unsigned long long flags) {
  const std::shared_ptr<PhysicalMemory> memory = PhysicalMemory::named(handle);
  require(is_granular(size) && start % kGranularity == 0 && offset == 0 && flags == 0);
  require(size <= memory->storage->bytes().size() && !Allocations::get().overlaps({start, size}));
  require(std::ranges::any_of(reservations(), [&](device::Range each) { return each.contains(start, size); }));
  Allocations::get().add({Allocation::Kind::kMapped,
                          {start, size},
                          memory->properties.location.id,
                          nullptr,
                          CU_MEM_ACCESS_FLAGS_PROT_NONE,
                          memory->storage});
}

DRIVER_CALL(cuMemUnmap, CUdeviceptr start, size_t size) {
  if (current_handle() != nullptr) Context::behind(current_handle())->drain();
  for (const Allocation& mapping : mappings_of(start, size)) Allocations::get().remove(mapping.range.start);
}

/// All devices get the widest access that is given to any, and reading is not told from writing.
DRIVER_CALL(cuMemSetAccess, CUdeviceptr start, size_t size, const CUmemAccessDesc* accesses, size_t count) {
  unsigned widest = CU_MEM_ACCESS_FLAGS_PROT_NONE;
  for (const CUmemAccessDesc& access : array_at(accesses, count)) widest |= access.flags;
  for (Allocation& mapping : mappings_of(start, size)) {
    Allocations::get().remove(mapping.range.start);
    mapping.flags = widest;
    if (widest != CU_MEM_ACCESS_FLAGS_PROT_NONE) {
      system().machine->memory.borrow(mapping.range.start, mapping.storage->bytes().first(mapping.range.size));
    }
    Allocations::get().add(mapping);
  }
}

DRIVER_CALL(cuMemGetAccess, unsigned long long* flags, const CUmemLocation* /*location*/, CUdeviceptr address) {
  const Allocation* mapping = Allocations::get().holding(address);
  require(mapping != nullptr && mapping->kind == Allocation::Kind::kMapped);
  at(flags) = mapping->flags;
}

}  // namespace warpstop::simulated_cuda
