#pragma once

#include "runtime/debugger/history/saved_stop.h"
#include "runtime/device/device.h"
#include "tools/cli/options.h"

namespace warpstop::cli {

/// A launch that has no host program, and that can be made again and again.
class LaunchSource {
 public:
  virtual ~LaunchSource() = default;

  virtual const std::shared_ptr<const cubin::Cubin>& cubin() const = 0;
  /// What to tell the user first, as sentences, such as which device `auto` took and why. It may be empty.
  virtual const std::string& explanation() const = 0;

  /// The launch, with all its memory as it is before a first run.
  virtual const device::Launch& fresh() = 0;
  /// Where it begins, if it comes from a snapshot.
  virtual std::optional<debugger::SavedStop> saved_stop() const { return std::nullopt; }
  /// A likely cause of a fault, as a sentence; or nothing.
  virtual std::string fault_hint() const { return {}; }
  /// Writes its buffers to the --dump folder, if there is one.
  virtual void dump() const = 0;
};

/// The launch that `warpstop kernel` describes.
/// Reads the cubin, checks the arguments against the kernel's parameters, and opens a device. Throws UsageError for
/// what is wrong with the options, and Error if there is no such device.
std::unique_ptr<LaunchSource> open_cubin(const Options& options);

/// The launch in the file that `warpstop open` names, on the device that the options choose.
/// Throws UsageError if the file cannot be used, and Error if the device cannot.
std::unique_ptr<LaunchSource> open_snapshot(const Options& options);

}  // namespace warpstop::cli
