#pragma once

#include <string_view>

#include "support/bytes.h"

namespace warpstop::intercept {

/// A copy of a module's image, which CUPTI lends only during its callback. A framework loads a hundred megabytes of
/// them and most are never looked at, so a large one waits in a nameless temporary file, where there can be one.
class KeptImage {
 public:
  explicit KeptImage(ByteView image);
  ~KeptImage();
  KeptImage(const KeptImage&) = delete;
  KeptImage& operator=(const KeptImage&) = delete;

  ByteView view() const { return mapped_.empty() ? ByteView(in_memory_) : mapped_; }
  bool contains(std::string_view text) const;

 private:
  std::span<std::byte> mapped_;
  Bytes in_memory_;
};

}  // namespace warpstop::intercept
