#pragma once

#include "runtime/simulator/instructions/families.h"

namespace warpstop::simulator {

/// How a matrix is spread over the registers of a warp. Four lanes share a row, and each holds a run of neighbouring
/// elements. A lane's next run is eight rows down or, after the last rows, four runs to the right.
struct FragmentLayout {
  /// The elements' bits, row by row.
  using Elements = std::array<uint64_t, 1024>;

  /// A, or the transpose of B.
  static FragmentLayout of_factor(unsigned rows, unsigned columns, unsigned width);
  static FragmentLayout of_accumulator(unsigned rows, unsigned width) { return {rows, 8, width, 2}; }

  unsigned size() const { return rows * columns; }
  unsigned registers() const { return size() * width / (32 * kWarpSize); }
  Elements read(const Warp& warp, Source first) const;
  void write(Warp& warp, Destination first, const Elements& elements) const;

  unsigned rows, columns;
  unsigned width;  ///< of an element, in bits
  unsigned run;
};

/// Throws an Error unless all 32 lanes execute the instruction: what a GPU does otherwise is undefined.
void require_whole_warp(const Warp& warp);

}  // namespace warpstop::simulator
