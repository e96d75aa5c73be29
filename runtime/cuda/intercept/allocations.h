#pragma once

#include <cupti.h>

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "runtime/cuda/intercept/graph.h"

namespace warpstop::intercept {

/// The program's live allocations, followed through the driver calls that make and end them.
class Allocations {
 public:
  static std::span<const CUpti_CallbackId> calls();

  /// Takes any driver call as it begins. By the end of a free, another thread may have been given the same address.
  void note_entry(CUpti_CallbackId call, const CUpti_CallbackData& data);
  /// Takes any driver call as it ends. With `in_stream_order`, memory whose free is queued lives until that has run.
  void note_exit(CUpti_CallbackId call, const CUpti_CallbackData& data, bool in_stream_order);
  void note_graph_launch(const Graph::Memory& memory, CUcontext context);
  /// A context is being destroyed.
  void forget(CUcontext context);

  /// The start and size of those that were made in a context, or have outlived theirs, and that its kernels can use.
  std::vector<std::pair<uint64_t, uint64_t>> usable_in(CUcontext context);

 private:
  enum class Kind : uint8_t {
    kOfContext,
    kOfPool,  ///< also that of a graph's node. Like the next, it outlives its context
    kMapped,
  };
  /// An event behind a queued free.
  struct FreeMarker {
    ~FreeMarker();

    CUevent event;
    CUcontext context;
    std::atomic<bool> context_lives = true;
  };
  struct Allocation {
    uint64_t size = 0;
    CUcontext context = nullptr;  ///< null once that is gone
    Kind kind = Kind::kOfContext;
    uint64_t devices = 0;  ///< for kMapped: a bit for each that has been given access
    std::shared_ptr<FreeMarker> marker;
  };
  using Map = std::map<uint64_t, Allocation>;

  void note_allocation(CUpti_CallbackId call, const CUpti_CallbackData& data);
  void add(uint64_t start, Allocation allocation);
  void set_access(const cuMemSetAccess_params& given);
  void begin_release(uint64_t start, uint64_t size = 1);
  void queue_release(Map released, const CUpti_CallbackData& data);
  void drop_finished_frees();

  /// What the call that this thread is in will free, if it succeeds.
  static thread_local Map releasing_;

  // The driver is never called under the lock, which its own callbacks take. So no FreeMarker may end under it.
  std::mutex mutex_;
  Map live_, queued_frees_;
  size_t most_queued_frees_ = 0;
};

}  // namespace warpstop::intercept
