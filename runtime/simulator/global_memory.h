#pragma once

#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "runtime/simulator/chance.h"

namespace warpstop::simulator {

/// The device's allocations. Addresses are never reused and allocations never touch, so that a stale or overrun
/// pointer always faults.
class GlobalMemory {
 public:
  enum class Owner : uint8_t { kHost, kDevice, kHeap, kFixed, kBorrowed };

  /// A capacity of 0 stands for the host's memory.
  GlobalMemory(uint64_t capacity, Address first, Chance& chance);

  uint64_t capacity() const { return capacity_; }

  /// Throws an Error when memory runs out.
  Address allocate(uint64_t size, Owner owner);
  /// Addresses that nothing else will get, with no memory behind them.
  Address reserve(uint64_t size, uint64_t alignment = 1);
  /// Shows bytes of the caller's at reserved addresses, or at the host's own, until they are released as kBorrowed.
  void borrow(Address start, std::span<std::byte> bytes);
  /// Makes the start of fresh memory look as if it had been used before.
  void soil(std::span<std::byte> bytes);
  /// Adds zeros at that very place, beyond the capacity. Only before the first allocation. With `mirrored`, each
  /// part is read from there as it is first touched.
  void place(device::Range range, device::Memory* mirrored);
  /// Makes later allocations start above a range.
  void keep_clear(device::Range range);
  /// False if no allocation of that owner starts there.
  bool release(Address start, Owner owner);
  std::vector<device::Range> allocations(Owner owner) const;
  uint64_t used_by(Owner owner) const { return used_[static_cast<size_t>(owner)]; }

  /// If set, it is called for an address that is in no allocation, and may borrow() bytes for it.
  std::function<void(Address)> supply;

  /// Null unless one allocation holds all the bytes.
  std::byte* find(Address at, uint64_t size) {
    return recent_.contains(at, size) ? recent_bytes_ + (at - recent_.start) : search(at, size);
  }
  /// Throws an Error unless one allocation holds all the bytes.
  std::span<std::byte> view(Address at, uint64_t size);
  /// From an address to the end of its allocation. Empty if it is in none.
  std::span<std::byte> rest_of(Address at);

 private:
  struct Allocation {
    uint64_t size;
    Owner owner;
    std::unique_ptr<std::byte, std::function<void(std::byte*)>> bytes;
    device::Memory* mirrored = nullptr;
    std::vector<bool> has_part;
  };
  bool is_allocated(Address at) const;
  /// Fetches the parts that hold some bytes, and returns what they span. `start` is the allocation's.
  static device::Range mirror(Address start, Allocation& allocation, device::Range bytes);
  std::byte* search(Address at, uint64_t size);

  uint64_t capacity_;
  Chance& chance_;
  std::array<uint64_t, 5> used_{};
  std::map<Address, Allocation> allocations_;
  Address next_;
  device::Range recent_;
  std::byte* recent_bytes_ = nullptr;
};

}  // namespace warpstop::simulator
