#include "runtime/host/tensors.h"

#include <algorithm>

namespace warpstop::host {
namespace {

uint64_t start_of(const Tensor& tensor) { return tensor.range.start; }

}  // namespace

void TensorTable::add_segment(AddressRange range) {
  const std::lock_guard lock(mutex_);
  if (has_given_up_) return;
  segments_[range.end()] = range;
  any_ = true;
}

/// An expandable segment is given back in parts.
void TensorTable::remove_segment(AddressRange range) {
  const std::lock_guard lock(mutex_);
  for (auto each = segments_.upper_bound(range.start); each != segments_.end() && each->second.start < range.end();) {
    const AddressRange old = segments_.extract(each++).mapped();
    if (old.start < range.start) segments_[range.start] = {old.start, range.start - old.start};
    if (old.end() > range.end()) segments_[old.end()] = {range.end(), old.end() - range.end()};
  }
  // A destroyed context takes its tensors with it, and nobody reports that they were freed.
  for (auto each = live_.upper_bound(range.start); each != live_.end() && each->second.range.start < range.end();)
    each = live_.erase(each);
}

bool TensorTable::has_segments_for(AddressRange range) const {
  uint64_t reached = range.start;
  for (auto each = segments_.upper_bound(reached); each != segments_.end() && each->second.contains(reached); ++each) {
    if ((reached = each->first) >= range.end()) return true;
  }
  return false;
}

bool TensorTable::add(AddressRange range, Stack made) {
  const std::lock_guard lock(mutex_);
  if (range.size == 0 || !has_segments_for(range)) return false;
  live_[range.end()] = {range, std::move(made), {}, ++version_};
  return true;
}

void TensorTable::remove(uint64_t start, Stack freed) {
  constexpr size_t kMostFreed = 1 << 14;
  const std::lock_guard lock(mutex_);
  const auto found = live_.upper_bound(start);
  if (found == live_.end() || found->second.range.start != start) return;
  Tensor& gone = freed_.emplace_back(std::move(live_.extract(found).mapped()));
  gone.freed = std::move(freed);
  gone.freed_at = ++version_;
  if (freed_.size() <= kMostFreed) return;
  oldest_version_ = freed_.front().freed_at;
  freed_.pop_front();
}

void TensorTable::note_unknown(const char* reason) {
  const std::lock_guard lock(mutex_);
  if (why_unknown_ == nullptr) why_unknown_ = reason;
}

void TensorTable::give_up(const char* reason) {
  const std::lock_guard lock(mutex_);
  why_unknown_ = reason;
  has_given_up_ = true;
  any_ = false;
  segments_.clear();
  live_.clear();
  freed_.clear();
}

bool TensorTable::is_in_segment(uint64_t address) const {
  const std::lock_guard lock(mutex_);
  return has_segments_for({address, 1});
}

std::vector<Tensor> TensorTable::named_in(ByteView parameters) const {
  std::vector<Tensor> named;
  const std::lock_guard lock(mutex_);
  for_each_word(parameters, [&](uint64_t word) {
    const auto found = live_.upper_bound(word);
    if (found == live_.end() || !found->second.range.contains(word)) return;
    const auto place = std::ranges::lower_bound(named, found->second.range.start, {}, start_of);
    if (place == named.end() || place->range != found->second.range) named.insert(place, found->second);
  });
  return named;
}

std::optional<TensorTable::View> TensorTable::at(uint64_t version) const {
  View view;
  const std::lock_guard lock(mutex_);
  if (version < oldest_version_) return std::nullopt;
  for (const auto& [end, segment] : segments_) view.segments.push_back(segment);
  for (const auto& [end, tensor] : live_) {
    if (tensor.made_at <= version) view.tensors.push_back(tensor);
  }
  for (auto each = freed_.rbegin(); each != freed_.rend() && each->freed_at > version; ++each) {
    if (each->made_at <= version) view.tensors.push_back(*each);
  }
  std::ranges::sort(view.tensors, {}, start_of);
  return view;
}

std::optional<Tensor> TensorTable::freed_around(uint64_t address, uint64_t version) const {
  const std::lock_guard lock(mutex_);
  const auto found = std::find_if(freed_.rbegin(), freed_.rend(), [&](const Tensor& tensor) {
    return tensor.freed_at <= version && tensor.range.contains(address);
  });
  return found != freed_.rend() ? std::optional(*found) : std::nullopt;
}

}  // namespace warpstop::host
