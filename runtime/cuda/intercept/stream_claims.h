#pragma once

#include <cuda.h>

#include <condition_variable>
#include <map>
#include <mutex>
#include <thread>

namespace warpstop::intercept {

/// Keeps the order of a stream that several host threads launch into. A debugged launch runs outside its stream, so
/// the driver would let another thread's kernel overtake it.
class StreamClaims {
 public:
  /// Waits until the calling thread may launch. An exclusive claim, for a debugged launch, shares its stream with none.
  void claim(CUcontext context, CUstream stream, bool exclusive);
  /// Ends the calling thread's claim, if it has one.
  void release();

 private:
  struct Claim {
    CUcontext context;
    CUstream stream;
    bool exclusive;

    bool conflicts_with(const Claim& other) const;
  };
  std::mutex mutex_;
  std::condition_variable released_;
  std::map<std::thread::id, Claim> claims_;
};

}  // namespace warpstop::intercept
