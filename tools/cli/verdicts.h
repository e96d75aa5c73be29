#pragma once

#include <map>
#include <string>
#include <vector>

#include "tools/cli/printer.h"

namespace warpstop::cli {

/// What `verify` has found so far.
class Verdicts {
 public:
  /// Takes the data of a "verified" event.
  void add(const commands::Json& report);
  /// How many launches got a verdict.
  unsigned count(const std::string& verdict) const;
  /// The totals, and each kernel's gravest verdict.
  void print_summary(const Printer& printer) const;

 private:
  struct Kernel {
    std::string name, symbol, verdict;
    unsigned launches = 0;
    unsigned reached = 0;  ///< the most in one launch
  };
  std::string kernels_text() const;

  std::map<std::string, unsigned> launches_;
  std::vector<Kernel> kernels_;  ///< in order of their first launches
};

}  // namespace warpstop::cli
