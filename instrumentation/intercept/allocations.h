#pragma once

#include <cupti.h>

#include <map>
#include <mutex>
#include <span>
#include <vector>

namespace warpstop::intercept {

/// The program's live allocations, followed through the driver calls that make and end them.
class Allocations {
 public:
  static std::span<const CUpti_CallbackId> calls();

  /// Takes any driver call that has succeeded.
  void note_allocation(CUpti_CallbackId call, const CUpti_CallbackData& data);
  /// Takes any driver call as it begins. By its end, another thread may have been given the same address.
  void note_release(CUpti_CallbackId call, const CUpti_CallbackData& data);
  void forget(CUcontext context);
  std::vector<std::pair<uint64_t, uint64_t>> made_in(CUcontext context);

 private:
  struct Allocation {
    uint64_t size;
    CUcontext context;
  };
  void add(uint64_t start, uint64_t size, CUcontext context);
  void remove(uint64_t start, uint64_t size = 1);

  std::mutex mutex_;
  std::map<uint64_t, Allocation> live_;
};

}  // namespace warpstop::intercept
