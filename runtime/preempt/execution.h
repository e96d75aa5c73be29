#pragma once

#include <functional>
#include <memory>

#include "instrumentation/rewrite/trap.h"
#include "instrumentation/rewrite/variant.h"
#include "runtime/device/device.h"
#include "runtime/state/stop.h"

namespace warpstop::preempt {

/// The threads for which filtered traps fire.
struct ThreadFilter {
  LaneMask lanes = kAllLanes;
  uint32_t warps = ~0U;  ///< one bit for each warp of a block
  /// Blocks whose flat index, ANDed with the mask, equals the value.
  uint32_t block_mask = 0, block_value = 0;
};

/// Some warps of one saved block. While any other live warp of it is held, these stop at the next block barrier.
struct Selection {
  uint64_t block = 0;
  uint32_t warps = ~0U;
};

/// How to run until the next stop.
struct Plan {
  std::vector<rewrite::Trap> traps;  ///< each at an address for which can_trap_at() holds
  ThreadFilter filter;
  std::optional<Selection> only;  ///< the rest of the launch stays as it is
};

struct Hit {
  uint32_t trap = 0;  ///< index into Plan::traps
  ThreadId thread;
  bool undecided = false;  ///< a condition here would have read a bad address, so the thread stopped instead
};

struct Outcome {
  bool finished = false;  ///< the whole launch has ended
  std::vector<Hit> hits;  ///< every thread that matched a trap in this run, in thread order
};

/// Called about once a millisecond while the kernel runs. Returning true asks it to stop.
using Poll = std::function<bool()>;

struct Options {
  rewrite::Variant variant;
  /// After each stop, overwrite the save area and dirty the device: nothing but the Stop may carry the state.
  bool scrub = false;
};

/// One debugged launch, from before its first instruction to its end. Between runs nothing of it is on the GPU.
class Execution {
 public:
  /// Throws Refusal if the kernel cannot be preempted safely. The launch has then not been touched.
  explicit Execution(device::Launch launch, const Options& options = {});
  ~Execution();

  const device::Launch& launch() const;

  /// The code sections that this kernel can reach; its own comes first.
  std::vector<uint32_t> sections() const;
  /// False for code of other kernels, for padding, and inside the few spans that must run as one piece.
  bool can_trap_at(cubin::CodeAddress address) const;
  /// Where a breakpoint at this address can go: itself, or the start of the span that holds it.
  std::optional<cubin::CodeAddress> nearest_trap_address(cubin::CodeAddress address) const;
  /// Every address for which can_trap_at() holds.
  std::vector<cubin::CodeAddress> trap_addresses() const;

  /// Starts or resumes, until the launch or the selection ends or stops. It stops as a whole: once any thread has
  /// stopped, the others leave at their next chance, and those that meet a trap on the way are hits too.
  ///
  /// Throws device::Fault if the kernel faults, which ends the launch. After any other Error nothing has run and
  /// the stop is intact, so if started() is still false the caller can run the original kernel instead.
  Outcome run(const Plan& plan, const Poll& poll);
  bool started() const;

  /// The state between runs. What the caller changes in it, the next run restores.
  state::Stop& stop();

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace warpstop::preempt
