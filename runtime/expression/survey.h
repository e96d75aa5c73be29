#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runtime/expression/evaluator.h"
#include "runtime/expression/format.h"

namespace warpstop::expression {

constexpr uint64_t kLargestSurveyedValue = 256;  ///< in bytes

/// Some threads that have a thing in common.
struct Tally {
  std::string what;
  uint64_t threads = 0;
  ThreadId first;

  /// Threads must come in order.
  void count(ThreadId thread) { first = threads++ == 0 ? thread : first; }
};

/// An expression's value in every saved thread.
struct Survey {
  struct Sample {
    ThreadId thread;
    uint32_t model = 0, start = 0;  ///< indexes into `models` and `bytes`
  };
  std::vector<Sample> samples;  ///< in thread order: those that pass the filter and have a value
  std::vector<Tally> missing;   ///< threads for which the filter or the expression has no value, by reason
  uint64_t saved = 0;           ///< all threads that are saved and alive

  // A GPU has too many threads for a Value each. Those at one instruction differ only in their bytes.
  std::vector<Value> models;
  Bytes bytes;

  Value value_of(const Sample& sample) const;
};

/// Local names mean what they do in `frame`'s function: each thread is looked at in its innermost call of it.
/// Names are resolved once for each instruction at which there are threads. Throws an Error if they resolve at none.
Survey survey(Evaluator& evaluator, const symbols::Frame& frame, const Expression& expression,
              const Expression* filter);

struct Summary {
  std::optional<Tally> least, most;  ///< NaNs aside; none for structs and arrays
  std::optional<Tally> nans, infinities;
  std::optional<double> mean;  ///< of the finite values
  /// A bin for each value if there are few; else even ranges of the finite ones, or the commonest structs and arrays.
  std::vector<Tally> histogram;
};

Summary summarize(const Survey& survey, const Format& format);

}  // namespace warpstop::expression
