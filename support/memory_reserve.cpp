#include "support/memory_reserve.h"

#include <atomic>
#include <cstdlib>

namespace warpstop {
namespace {

constexpr size_t kReserveSize = 4'000'000;  // never touched, so it takes only addresses

std::atomic<void*> memory_reserve = nullptr;

}  // namespace

bool keep_memory_reserve() {
  if (memory_reserve != nullptr) return true;
  void* fresh = std::malloc(kReserveSize);
  std::free(memory_reserve.exchange(fresh));
  return fresh != nullptr;
}

bool free_memory_reserve() {
  void* held = memory_reserve.exchange(nullptr);
  const bool was_held = held != nullptr;
  std::free(held);
  return was_held;
}

}  // namespace warpstop
