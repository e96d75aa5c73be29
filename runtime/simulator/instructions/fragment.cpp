#include "runtime/simulator/instructions/fragment.h"

#include <algorithm>

namespace warpstop::simulator {
namespace {

constexpr unsigned kLanesPerRow = 4, kRowsPerRun = kWarpSize / kLanesPerRow;

/// Calls `visit(lane, bit, element)` for each element that begins in one register.
template <typename F>
void for_each_element(const FragmentLayout& layout, unsigned word, F visit) {
  const unsigned runs_down = layout.rows / kRowsPerRun;
  for (unsigned bit = 0; bit < 32; bit += layout.width) {
    const unsigned nth = (32 * word + bit) / layout.width, run = nth / layout.run;
    const unsigned row = run % runs_down * kRowsPerRun;
    const unsigned column = run / runs_down * kLanesPerRow * layout.run + nth % layout.run;
    for (unsigned lane = 0; lane < kWarpSize; ++lane) {
      visit(lane, bit, (row + lane / kLanesPerRow) * layout.columns + column + lane % kLanesPerRow * layout.run);
    }
  }
}

bool is_high_word(const FragmentLayout& layout, unsigned word) { return layout.width == 64 && word % 2 != 0; }

}  // namespace

FragmentLayout FragmentLayout::of_factor(unsigned rows, unsigned columns, unsigned width) {
  return {rows, columns, width, std::max(32 / width, 1U)};
}

FragmentLayout::Elements FragmentLayout::read(const Warp& warp, Source first) const {
  Elements elements;
  const uint32_t mask = ~0U >> (32 - std::min(width, 32U));
  for (unsigned word = 0; word < registers(); ++word) {
    const Words values = warp.read(first);
    if (first.file == File::kRegister) ++first.index;
    for_each_element(*this, word, [&](unsigned lane, unsigned bit, unsigned element) {
      const uint64_t part = values[lane] >> bit & mask;
      elements[element] = is_high_word(*this, word) ? elements[element] | part << 32 : part;
    });
  }
  return elements;
}

void FragmentLayout::write(Warp& warp, Destination first, const Elements& elements) const {
  for (unsigned word = 0; word < registers(); ++word) {
    Words values{};
    for_each_element(*this, word, [&](unsigned lane, unsigned bit, unsigned element) {
      values[lane] |= is_high_word(*this, word) ? elements[element] >> 32 : elements[element] << bit;
    });
    warp.write(first + word, values);
  }
}

void require_whole_warp(const Warp& warp) {
  if (warp.executing() == kAllLanes) return;
  throw Error("a matrix instruction needs the whole warp, but only lanes {:#010x} execute it", warp.executing());
}

}  // namespace warpstop::simulator
