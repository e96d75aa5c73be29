#pragma once

#include "runtime/api/checks.h"

namespace warpstop::cli {

/// What `verify` has found so far.
struct Verdicts {
  struct Kernel {
    std::string name, symbol;
    api::Verdict verdict{};  ///< the gravest
    unsigned launches = 0;
    unsigned reached = 0;  ///< the most in one launch
    WARPSTOP_MEMBERS(name, symbol, verdict, launches, reached)
  };

  unsigned same = 0, different = 0, unsteady = 0, refused = 0;  ///< launches
  std::vector<Kernel> kernels;                                  ///< in order of their first launches
  WARPSTOP_MEMBERS(same, different, unsteady, refused, kernels)

  void add(const api::Verified& report);
  std::string text() const;
};

}  // namespace warpstop::cli
