#pragma once

#include <optional>

#include "instrumentation/cubin/cubin.h"
#include "instrumentation/rewrite/condition.h"

namespace warpstop::rewrite {

/// A request to stop before an instruction. When one lane matches, all lanes that run with it stop too.
struct Trap {
  static constexpr unsigned kMostAtOneAddress = 16;

  cubin::CodeAddress address;
  std::optional<Condition> condition;
  /// Only threads that pass the run's thread filter match. The filter is data: changing it needs no new shadow.
  bool filtered = false;

  bool operator==(const Trap&) const = default;
};

}  // namespace warpstop::rewrite
