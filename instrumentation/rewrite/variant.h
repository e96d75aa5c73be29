#pragma once

namespace warpstop::rewrite {

struct Variant {
  /// Ignores the kernel's spare registers and uniform predicate, so that `verify` covers kernels that have none.
  bool no_spares = false;
  /// Borrows registers even if there is room for more, so that as many blocks fit on the device as before.
  bool keep_occupancy = false;

  bool operator==(const Variant&) const = default;
};

}  // namespace warpstop::rewrite
