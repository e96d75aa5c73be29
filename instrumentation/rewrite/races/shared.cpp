// Races in shared memory. An access is first recorded, by an atomic, and then looks for the others. So of two that
// race, at least one sees the other.

#include "instrumentation/rewrite/races/programs.h"

namespace warpstop::rewrite::races {
namespace {

using namespace terms;

/// One access to one granule.
class SharedTest {
 public:
  SharedTest(const Records& records, uint32_t site, const Use& use, const Term& clock, const Term& entry, Term cell)
      : records_(records),
        survey_(records.survey),
        site_(site),
        use_(use),
        state_(clock),
        entry_(entry),
        cell_(std::move(cell)),
        clock_(records, clock, entry) {}

  Term all() const {
    const bool meets_copies = survey_.has_async_copies && !use_.copied_from;
    const Term copies = meets_copies ? test_copies(records_, site_, clock_, cell_) : 0U;
    const Term noted = use_.copied_from ? note_copy(records_, cell_, entry_) : 0U;
    // The later report stands, and that of a copy says more.
    return let(in_order({noted, by_role()}), [&](const Term& races) { return races | copies; });
  }

 private:
  Term at(Cells cells) const { return cell_ + records_.distance_to(cells); }

  /// Out of range for an entry of another block.
  Term time(const Term& other) const { return high_half(other) - high_half(entry_) + time_of(records_, use_, state_); }

  Term report_if_unordered(const Term& other) const {
    return when(clock_.is_unordered(other, time(other)), records_.report(site_, Report::Kind::kShared, other, 0U));
  }

  Term note_if_of_later_block(const Term& other) const {
    const Term is_later = (high_half(entry_) | records_.low(kLastTime)) < high_half(other);
    return when(is_later, records_.note_in_header(offsetof(Header, slot_was_shared)));
  }

  Term test_write() const {
    return let(load64(at(Cells::kWrite)), [&](const Term& other) {
      return in_order({note_if_of_later_block(other), report_if_unordered(other)});
    });
  }

  Term replace_write() const {
    return let(atomic(Condition::Atomic::kExchange, at(Cells::kWrite), entry_), [&](const Term& other) {
      return in_order(
          {note_if_of_later_block(other), when(stored_other_value(entry_, other), report_if_unordered(other))});
    });
  }

  /// The other two of a set of three cells are never in this phase unless the first is.
  Term test_three(Cells first) const {
    const Term in_phase = Clock::phase(state_) <= time(load64(at(first)));
    return when(in_phase, for_each_below(3U, [&](const Term& index) {
                  const Term cell = at(first) + index * records_.distance_to(Cells::kFirstRead);
                  return let(load64(cell), [&](const Term& other) { return report_if_unordered(other); });
                }));
  }

  /// Gives the entry that the first cell then has: a recent one stays.
  Term claim(Cells first) const {
    return let(load64(at(first)), [&](const Term& old) {
      const Term swap = let(compare_and_swap(at(first), old, entry_),
                            [&](const Term& found) { return choose(is_same(found, old), entry_, found); });
      return choose(clock_.is_recent(old, time(old)), old, swap);
    });
  }

  /// Whichever thread comes later, one of the three entries is not ordered before it if any such access is not.
  Term record_in_three(Cells first) const {
    return let(claim(first), [&](const Term& owner) {
      const uint32_t step = records_.distance_to(Cells::kFirstRead);
      const Term record = let(at(first) + (clock_.is_own_warp(owner) + 1) * step, [&](const Term& cell) {
        const Term is_recent = let(load64(cell), [&](const Term& old) { return clock_.is_recent(old, time(old)); });
        return when(is_recent ^ 1, in_order({atomic(Condition::Atomic::kExchange, cell, entry_), 0U}));
      });
      return when(clock_.is_own_thread(owner) ^ 1, record);
    });
  }

  Term by_role() const {
    const bool strong_writes = survey_.has_shared_strong_writes;
    switch (use_.role) {
      case Role::kStrongRead: return test_write();
      case Role::kStrongWrite:
        return in_order({record_in_three(Cells::kFirstStrong), test_write() | test_three(Cells::kFirstRead)});
      case Role::kRead:
        return in_order(
            {record_in_three(Cells::kFirstRead), test_write() | when(strong_writes, test_three(Cells::kFirstStrong))});
      default: break;
    }
    // A counter is reset by the thread whose atomic has told it that it came last.
    const Term may_race = strong_writes ? is_same(high_half(state_) & WarpClock::kHasPolled, 0U) : 0U;
    return let(replace_write(), [&](const Term& races) {
      return races | test_three(Cells::kFirstRead) | when(may_race, test_three(Cells::kFirstStrong));
    });
  }

  const Records& records_;
  const Survey& survey_;
  const uint32_t site_;
  const Use& use_;
  const Term state_, entry_, cell_;
  const Clock clock_;
};

}  // namespace

Term test_shared(const Records& records, uint32_t site, const Use& use, const Term& offset) {
  const uint32_t granules = use.site.used / records.survey.granule;
  Term tests = let(load64(records.own_clock()), [&](const Term& clock) {
    const Term own = joined(who(records, site, use), records.generation() + time_of(records, use, clock));
    return let(own, [&](const Term& entry) {
      return for_each_below(granules, [&](const Term& index) {
        return let(records.cell(offset) + index * uint32_t{sizeof(Entry)},
                   [&](const Term& cell) { return SharedTest(records, site, use, clock, entry, cell).all(); });
      });
    });
  });
  if (records.survey.bulk_loads.empty()) return tests;
  return let(tests, [&](const Term& races) { return races | test_bulk_copies(records, site, offset); });
}

}  // namespace warpstop::rewrite::races
