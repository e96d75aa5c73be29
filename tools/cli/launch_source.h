#pragma once

#include "runtime/control/saved_stop.h"
#include "runtime/device/device.h"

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
  virtual std::optional<control::SavedStop> saved_stop() const { return std::nullopt; }
  /// A likely cause of a fault, as a sentence; or nothing.
  virtual std::string fault_hint() const { return {}; }
  /// Writes its buffers to the --dump folder, if there is one.
  virtual void dump() const = 0;
};

}  // namespace warpstop::cli
