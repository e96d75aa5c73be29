#pragma once

#include <cstdint>

namespace warpstop::rewrite {

/// A part of the protocol that a test can leave out, to show that `verify` notices.
enum class Omission : uint8_t {
  kNothing,
  kBranchChecks,
  kConvergenceChecks,
  kWarpSyncChecks,
  kBarrierChecks,
  kExitHooks
};

struct Variant {
  /// Makes do as for a kernel with no spare register or uniform predicate, so that small kernels can test that path.
  bool no_spares = false;
  Omission omitted = Omission::kNothing;
  /// Borrows registers even if there is room for more, so that as many blocks fit on the device as before.
  bool keep_occupancy = false;

  bool operator==(const Variant&) const = default;
};

}  // namespace warpstop::rewrite
