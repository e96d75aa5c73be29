#include "runtime/cuda/intercept/stream_claims.h"

#include <algorithm>
#include <utility>

#include "runtime/cuda/intercept/arguments.h"

namespace warpstop::intercept {
namespace {

thread_local bool has_claim = false;

}  // namespace

// The legacy stream is taken to be ordered with all others, though it is not with non-blocking ones.
bool StreamClaims::Claim::conflicts_with(const Claim& other) const {
  const bool same = stream == other.stream && stream != CU_STREAM_PER_THREAD;
  return (exclusive || other.exclusive) && context == other.context &&
         (same || is_legacy_stream(stream) || is_legacy_stream(other.stream));
}

void StreamClaims::claim(CUcontext context, CUstream stream, bool exclusive) {
  release();
  const Claim wanted{context, stream, exclusive};
  std::unique_lock lock(mutex_);
  released_.wait(lock, [&] {
    return std::ranges::none_of(claims_, [&](const auto& held) { return held.second.conflicts_with(wanted); });
  });
  claims_.emplace(std::this_thread::get_id(), wanted);
  has_claim = true;
}

void StreamClaims::release() {
  if (!std::exchange(has_claim, false)) return;
  const std::lock_guard lock(mutex_);
  claims_.erase(std::this_thread::get_id());
  released_.notify_all();
}

}  // namespace warpstop::intercept
