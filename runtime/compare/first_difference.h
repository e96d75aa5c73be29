#pragma once

#include "runtime/compare/launch_log.h"

namespace warpstop::compare {

/// A pair of launches whose outputs differ.
struct FirstDifference {
  LoggedLaunch launch;       ///< the first build's
  std::string other_kernel;  ///< its symbol in the second
  uint64_t number = 0;       ///< among the first build's launches, from 0
  uint64_t occurrence = 0;   ///< among those of this kernel, in both builds

  std::vector<Difference> outputs;  ///< gross ones first
  std::array<std::string, 2> faults;
  /// Where the two were not given the same: a buffer, or else in words. Neither if their inputs agree.
  std::optional<Difference> input;
  std::string other_input;
  /// The launch writes that buffer, so it may never have read it: a buffer for results can start as anything.
  bool input_is_overwritten = false;

  bool inputs_agree() const { return !input && other_input.empty(); }
};

struct Comparison {
  uint64_t pairs = 0;
  /// The first whose inputs agree; if there is none, the first.
  std::optional<FirstDifference> first_difference;
  /// For each build, the kernels of the launches that the other did not make.
  std::array<std::vector<std::string>, 2> unpaired;
  std::string failure;  ///< why a log ends early, if one does
};

/// The Nth launch of a kernel in one build is paired with its Nth launch in the other.
Comparison compare_logs(const LaunchLog& first, const LaunchLog& second);

}  // namespace warpstop::compare
