#pragma once

#include <cupti.h>

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "runtime/cuda/intercept/graph_memory.h"
#include "runtime/cuda/intercept/records.h"
#include "runtime/cuda/intercept/signals.h"
#include "runtime/device/write_log.h"
#include "runtime/host/cupy_pools.h"
#include "runtime/host/torch_allocator.h"

namespace warpstop::intercept {

/// The program's live allocations, followed through the driver calls that make and end them.
class Allocations {
 public:
  static std::span<const CUpti_CallbackId> calls();

  /// The log is told of PyTorch's tensors, which no driver call shows.
  explicit Allocations(device::WriteLog& log);

  /// Takes any driver call as it begins. By the end of a free, another thread may have been given the same address.
  /// With `in_stream_order`, memory whose free is queued lives until that has run.
  void note_entry(CUpti_CallbackId call, const CUpti_CallbackData& data, bool in_stream_order);
  /// Takes any driver call as it ends.
  void note_exit(CUpti_CallbackId call, const CUpti_CallbackData& data);
  void note_graph_launch(const GraphMemory& memory, CUcontext context);
  /// A context is being destroyed.
  void forget(CUcontext context);

  /// It grows with every change.
  uint64_t version() const { return version_; }
  /// The start and size of those that were made in a context, or have outlived theirs, and that its kernels can use.
  /// `launched_at` is the version at which a launch was made whose turn has now come. With none, it is about a launch
  /// that is yet to be made, which must not count on memory whose free has been asked for.
  std::vector<std::pair<uint64_t, uint64_t>> usable_in(CUcontext context, std::optional<uint64_t> launched_at);
  /// Does an action, during which nothing that usable_in() gives for an unfinished launch is freed.
  void without_frees(CUcontext context, const std::function<void()>& action);

  Records records;

 private:
  enum class Kind : uint8_t {
    kOfContext,
    kOfPool,  ///< also that of a graph's node. Like the next, it outlives its context
    kMapped,
  };
  struct Allocation {
    uint64_t size = 0;
    CUcontext context = nullptr;  ///< null once that is gone
    Kind kind = Kind::kOfContext;
    uint64_t devices = 0;                ///< for kMapped: a bit for each that has been given access
    uint64_t made_at = 0, freed_at = 0;  ///< versions
    /// Its stream sets `left` just before a queued free. An event would not do, since the debugger's threads must make
    /// no call in the program's context.
    SignalsRef marker;
    CUcontext marked_in = nullptr;
    host::Stack made;
  };
  using Map = std::map<uint64_t, Allocation>;
  using Kept = std::function<bool(Kind)>;

  void note_allocation(CUpti_CallbackId call, const CUpti_CallbackData& data);
  void add(uint64_t start, Allocation allocation);
  void set_access(const cuMemSetAccess_params& given);
  void release(uint64_t start, uint64_t size, const Kept& kept, const SignalsRef& marker = nullptr,
               CUcontext marked_in = nullptr);
  void begin_queued_release(const CUpti_CallbackData& data, bool in_stream_order);
  void end_release(bool succeeded);
  Map seen_by(uint64_t launched_at) const;
  SignalsRef free_switch_of(CUcontext context);
  /// Under the lock.
  void drop_finished_frees();

  /// What the call that this thread is in will free, if it succeeds.
  static thread_local Map releasing_;

  host::TensorTracker tensors_;
  host::TorchAllocator torch_{tensors_};
  host::CupyPools cupy_{tensors_};
  // The driver is never called under the lock, which its own callbacks take.
  std::mutex mutex_;
  Map live_;
  /// What has been freed, but may still be there for launches that are queued; by the version of its free.
  std::map<uint64_t, std::pair<uint64_t, Allocation>> departing_;
  size_t most_departing_ = 0;
  std::atomic<uint64_t> version_ = 0;
  /// Queued frees wait on the GPU while `held` is set in their context's entry.
  std::map<CUcontext, SignalsRef> free_switches_;
  std::recursive_mutex no_frees_;  ///< held by without_frees()
};

}  // namespace warpstop::intercept
