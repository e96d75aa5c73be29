#pragma once

// Where the records of the search for races lie, and the tests that all kinds of access share.

#include "instrumentation/rewrite/checks/term.h"
#include "instrumentation/rewrite/races/survey.h"

namespace warpstop::rewrite::races {

using terms::Term;

/// Each thread's count of its groups of `cp.async` copies.
struct CopyGroups {
  uint32_t committed = 0, landed = 0;
  uint32_t landed_before = 0, time = 0;  ///< of its latest wait
};

/// A slot has one array of Entries for each of these that the kernel needs, with an element for each granule.
enum class Cells : uint8_t {
  kWrite,
  kFirstRead,  ///< the latest by the first warp that read it in this phase
  kReadByOtherWarp,
  kReadByOtherLane,
  kFirstStrong,  ///< the same three for strong writes
  kStrongByOtherWarp,
  kStrongByOtherLane,
  kCopy,      ///< a `cp.async`. Its time is the number of its group
  kBulkCopy,  ///< this has an element for each 16 bytes, and then 4 bytes for each place of an mbarrier
};

class Records {
 public:
  Records(const Survey& of, uint32_t first_word);

  const Survey& survey;
  const Dim3 block;
  const uint32_t warps, shared_end;

  Layout layout() const;

  /// The low and the high half of a check word, and all of it.
  Term low(Word word) const { return terms::low_half(address(word)); }
  Term high(Word word) const { return terms::high_half(address(word)); }
  Term address(Word word) const { return terms::check_word(first_word_ + word); }
  Term thread() const { return terms::thread_in_block(block); }

  // Addresses in the record of a block.
  Term block_record(Term index) const;
  Term own_block(size_t offset) const { return block_record(terms::block_in_grid()) + static_cast<uint32_t>(offset); }
  Term own_clock() const;
  /// The time of each warp's latest release.
  Term releases() const { return own_block(releases_); }
  /// The same, as the own warp has last acquired them. After them comes the BlockClock::releases of that moment.
  Term acquired() const;
  uint32_t row_bytes() const { return round_up(warps, 2) * sizeof(uint32_t); }
  Term copy_groups(Term of_thread) const;

  /// The address of the Cells::kWrite of a shared address, and the distance from there to its other cells.
  Term cell(Term offset) const;
  uint32_t distance_to(Cells cells) const;
  /// The stamp of time 0 in the own block's shared cells.
  Term generation() const;

  Term note_in_header(size_t offset) const;
  /// Writes the own thread's Report, and gives 1.
  Term report(uint32_t site, Report::Kind kind, Term entry, Term key) const;

 private:
  const uint32_t first_word_, releases_, acquired_, copy_groups_;
};

/// The own warp's clock, and the tests of an earlier access of the own block against it.
class Clock {
 public:
  /// `clock` has the WarpClock's bits, and `entry` those of the own access.
  Clock(const Records& records, Term clock, Term entry)
      : records_(records), clock_(std::move(clock)), entry_(std::move(entry)) {}

  static Term now(const Term& clock) { return terms::low_half(clock); }
  static Term phase(const Term& clock) { return terms::high_half(clock) & ((1U << kMostTimeBits) - 1); }

  Term is_own_warp(const Term& other) const;
  Term is_own_thread(const Term& other) const;
  /// Whether no synchronization lies between an access at `time` and now. It may be the own thread's.
  Term is_recent(const Term& other, Term time) const;
  Term is_unordered(const Term& other, Term time) const;

 private:
  const Records& records_;
  const Term clock_, entry_;
};

/// The low half of a use's Entry.
Term who(const Records& records, uint32_t site, const Use& use);
/// The time that a use is recorded with.
Term time_of(const Records& records, const Use& use, const Term& clock);
/// Whether two writes stored different values, as far as their hashes show.
Term stored_other_value(const Term& entry, const Term& other);

}  // namespace warpstop::rewrite::races
