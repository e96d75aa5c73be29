#pragma once

#include "instrumentation/rewrite/rewriter.h"
#include "runtime/preempt/disk_cache.h"

namespace warpstop::preempt {

/// Keeps shadows on disk for later processes. A shadow is found by all that it was made from, which includes this build
/// of the rewriter. Most addresses are left out, as they differ in each process: they are put in afterwards.
class ShadowStore {
 public:
  /// Null if `cache_folder` is empty, or if nothing identifies this build.
  static std::shared_ptr<ShadowStore> open(const std::filesystem::path& cache_folder);
  ShadowStore(DiskCache disk, Bytes build) : disk_(std::move(disk)), build_(std::move(build)) {}

  /// Returns what rewrite::make_shadow() does, and calls it only if the shadow is not on disk.
  rewrite::Shadow shadow(const rewrite::ShadowSpec& spec, std::span<const rewrite::Trap> traps,
                         const rewrite::Variant& variant);
  /// How many shadows have come from disk.
  uint64_t found() const { return found_; }

 private:
  Digest digest_of_cubin(const std::shared_ptr<const cubin::Cubin>& cubin);

  DiskCache disk_;
  Bytes build_;
  std::map<std::weak_ptr<const cubin::Cubin>, Digest, std::owner_less<>> cubin_digests_;
  uint64_t found_ = 0;
};

}  // namespace warpstop::preempt
