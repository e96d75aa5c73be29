#pragma once

#include <atomic>
#include <deque>
#include <map>
#include <mutex>

#include "runtime/host/loaded_objects.h"
#include "runtime/host/stack.h"
#include "support/bytes.h"

namespace warpstop::host {

/// A block that a caching allocator has cut from one of its segments, with the size that was asked for.
struct Tensor {
  static constexpr uint64_t kGranule = 512;  ///< no two share this many aligned bytes

  AddressRange range;
  Stack made, freed;
  uint64_t made_at = 0, freed_at = UINT64_MAX;  ///< versions of the table
};

/// The program's tensors, now and a short while ago: a launch runs long after its call, and must be checked against
/// those that there were at the call. Any thread may use it.
class TensorTable {
 public:
  struct View {
    std::vector<AddressRange> segments;  ///< in order
    std::vector<Tensor> tensors;         ///< likewise
  };

  void add_segment(AddressRange range);
  void remove_segment(AddressRange range);
  /// False, and nothing is added, if it does not lie in the segments.
  bool add(AddressRange range, Stack made);
  void remove(uint64_t start, Stack freed);
  /// One of the program's allocators cannot be followed. The literal says what goes unchecked, and why.
  void note_unknown(const char* reason);
  /// The same, and it forgets everything for good.
  void give_up(const char* reason);

  bool has_given_up() const { return has_given_up_; }
  bool any() const { return any_; }
  /// Null unless the program has an allocator whose tensors cannot be followed.
  const char* why_unknown() const { return why_unknown_; }
  uint64_t version() const { return version_; }

  bool is_in_segment(uint64_t address) const;
  /// The live ones that some word of a launch's parameters points into, in order.
  std::vector<Tensor> named_in(ByteView parameters) const;
  /// None if too many have been freed since that version.
  std::optional<View> at(uint64_t version) const;
  /// The last one around an address that had been freed by a version.
  std::optional<Tensor> freed_around(uint64_t address, uint64_t version) const;

 private:
  bool has_segments_for(AddressRange range) const;

  mutable std::mutex mutex_;
  std::map<uint64_t, AddressRange> segments_;  ///< by end, as is the next
  std::map<uint64_t, Tensor> live_;
  std::deque<Tensor> freed_;  ///< in the order of their frees
  uint64_t oldest_version_ = 0;
  std::atomic<uint64_t> version_ = 0;
  std::atomic<bool> any_ = false, has_given_up_ = false;
  std::atomic<const char*> why_unknown_ = nullptr;
};

/// Calls `visit` with each aligned word of some bytes, which is where a pointer would be.
void for_each_word(ByteView bytes, const auto& visit) {
  for (size_t at = 0; at + sizeof(uint64_t) <= bytes.size(); at += sizeof(uint64_t)) {
    uint64_t word = 0;
    std::memcpy(&word, &bytes[at], sizeof word);
    visit(word);
  }
}

}  // namespace warpstop::host
