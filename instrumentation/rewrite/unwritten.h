#pragma once

// `catch unwritten` keeps a cell for every 16 bytes of memory. Stores mark their bytes in it, and loads test them.
//
// A cell's low half has a bit for each byte. In shared and local memory blocks take turns at a slot of cells, and the
// high half holds the generation of the block whose marks those are. To an older block all bytes count as written, so
// two blocks that meet in a slot can only hide a finding.

#include <functional>

#include "instrumentation/rewrite/checks.h"

namespace warpstop::rewrite {

struct WrittenCells {
  using Cell = uint32_t;
  static constexpr uint32_t kCovered = 16;

  /// Global memory has cells by the page, which a table of these leads to.
  struct Page {
    static constexpr unsigned kBits = 21;
    static constexpr uint64_t kSize = uint64_t{1} << kBits;
    static constexpr uint32_t kEntries = 1 << 16;  ///< a page's entry is its number, modulo this

    uint64_t last = 0;  ///< the page's last address. All of a page that has no entry counts as written
    uint64_t bias = 0;  ///< the address that the cell of address 0 would have
  };

  /// The check words, counted from `first_word`.
  enum Word : uint8_t { kPages, kSharedCells, kLocalCells };

  uint32_t first_word = 0;
  // The spaces that are checked.
  bool global = false, shared = false, local = false;
  uint32_t slots = 1;  ///< a power of two. A block's slot is its index, modulo this
  uint32_t shared_start = 0, shared_size = 0;
  uint32_t threads = 0;     ///< of a block
  uint32_t stack_span = 0;  ///< a power of two. Local addresses count modulo this

  uint64_t shared_cells() const { return shared ? divide_up(shared_size, kCovered) : 0; }
  uint64_t local_cells() const { return local ? uint64_t{threads} * (stack_span / kCovered) : 0; }
};

/// What a launch allows to be checked.
struct UnwrittenScope {
  /// CUB, PyTorch and cuBLAS read slots of shared and local memory that they then ignore. CUB also has the toolkit's
  /// other headers copy them.
  enum class Author : uint8_t { kProgram, kToolkit, kLibrary };

  uint32_t first_word = 0;
  bool global = false;      ///< the host follows its allocations
  bool from_start = false;  ///< no block has run without the check
  uint32_t resident_blocks = 0, stack_limit = 0;
  std::function<Author(KernelOffset)> author_at;
};

struct UnwrittenRead {
  AccessSite site;
  Condition fails;                 ///< an atomic's also marks
  std::optional<Condition> marks;  ///< of an atomic
  /// For each word, when it must be written by itself.
  std::vector<Condition> needs_word;
};

struct UnwrittenSites : CheckSites<UnwrittenRead> {
  WrittenCells cells;
  std::vector<GuardedSite> stores;  ///< their conditions mark, and never hold
  /// If this is false, the kernel may write global memory that it does not mark.
  bool follows_global = false;
};
UnwrittenSites find_unwritten_sites(KernelCode code, const UnwrittenScope& scope);

}  // namespace warpstop::rewrite
