// Races in global memory, in a table that has room for only some of it.

#include "instrumentation/rewrite/checks/terms.h"
#include "instrumentation/rewrite/races/programs.h"

namespace warpstop::rewrite::races {
namespace {

using namespace terms;

constexpr uint32_t kTimeMask = (1U << kMostTimeBits) - 1;

/// One access to one word.
class GlobalTest {
 public:
  GlobalTest(const Records& records, uint32_t site, const Use& use, const Term& clock, const Term& entry, Term key,
             Term row)
      : records_(records),
        site_(site),
        use_(use),
        state_(clock),
        entry_(entry),
        key_(std::move(key)),
        row_(std::move(row)),
        clock_(records, clock, entry) {}

  /// A write that `changes` nothing can only race with another write.
  Term all(const Term& changes) const {
    if (use_.role == Role::kStrongRead) return test(row_, 0U);
    if (use_.role == Role::kRead) return in_order({record_read(), test(row_, 0U)});
    // It looks at the last write, then again after its own, in case another came at once, and last at the read.
    return for_each_below(3U, [&](const Term& left) {
      const Term step =
          in_order({when(is_same(left, 1U), store128(row_, entry_, key_)),
                    test(row_ + is_same(left, 0U) * uint32_t{offsetof(TableRow, read)}, is_same(left, 0U))});
      return when(changes | is_same(left, 2U), step);
    });
  }

 private:
  bool is_strong() const { return use_.role == Role::kStrongRead || use_.role == Role::kStrongWrite; }
  static Term time(const Term& other) { return high_half(other) & kTimeMask; }
  Term is_own_block(const Term& key) const { return is_same(high_half(key), high_half(key_)); }
  Term block_of(const Term& key) const { return high_half(key) - records_.low(kSerials); }
  Term is_own_launch(const Term& key) const { return block_of(key) < records_.high(kSerials); }

  Term overlaps(const Term& key) const {
    const Term same_word = (low_half(key) ^ low_half(key_)) < (1U << Key::kTagShift);
    return same_word & differs(low_half(key) & low_half(key_) & Key::kBytes, 0U);
  }

  /// The read of another thread stays, as this thread may be the one that writes next.
  Term record_read() const {
    return load128(row_ + uint32_t{offsetof(TableRow, read)}, [&](const Term& other, const Term& key) {
      const Term in_phase = (clock_.is_own_thread(other) ^ 1) & (Clock::phase(state_) <= time(other));
      const Term stays = overlaps(key) & choose(is_own_block(key), in_phase, is_own_launch(key));
      return when(stays ^ 1, store128(row_ + uint32_t{offsetof(TableRow, read)}, entry_, key_));
    });
  }

  Term is_unordered(const Term& other, const Term& key, const Term& is_read) const {
    const Term passed_on = records_.block_record(block_of(key)) + uint32_t{offsetof(BlockClock, fenced)} + is_read * 4;
    const Term in_grid = (load32(passed_on) <= time(other)) & (time(other) < records_.low(kLastTime));
    const Term is_kept = records_.high(kLaunch) <= high_half(key);
    const Term in_stream = is_kept & low_half(records_.address(kUnordered) >> (high_half(other) >> kMostTimeBits));
    return choose(is_own_block(key), clock_.is_unordered(other, time(other)),
                  choose(is_own_launch(key), in_grid, in_stream));
  }

  /// A counter is reset by the block whose atomic has told it that it came last.
  Term may_follow_strong_write() const {
    if (use_.role != Role::kWrite) return is_strong();
    return differs(load32(records_.own_block(offsetof(BlockClock, signalled))), 0U);
  }

  Term test(Term half_row, const Term& is_read) const {
    return load128(std::move(half_row), [&](const Term& other, const Term& key) {
      const Term same_value = use_.role == Role::kWrite ? (stored_other_value(entry_, other) | is_read) ^ 1 : 0U;
      const Term is_exempt = choose(low_half(key) & Key::kStrong, may_follow_strong_write(), same_value);
      const Term report = records_.report(site_, Report::Kind::kGlobal, other, key);
      return when(when(when(overlaps(key), is_unordered(other, key, is_read)), is_exempt ^ 1), report);
    });
  }

  const Records& records_;
  const uint32_t site_;
  const Use& use_;
  const Term state_, entry_, key_, row_;
  const Clock clock_;
};

/// Arrays that are a multiple of the table's size apart must not share their rows.
Term row_of(const Records& records, const Term& word) {
  constexpr uint32_t kMixer = 0x9e3779b1;
  const Term bits = records.low(kTableBits);
  const Term index = (low_half(word) + low_half(word >> bits) * kMixer) & ((Term(1U) << bits) - 1);
  return records.address(kTable) + index * uint32_t{sizeof(TableRow)};
}

Term key_of(const Records& records, const Use& use, const Term& address, const Term& word) {
  const uint32_t used = use.site.used;
  const Term bytes = used < 4 ? Term((1U << used) - 1) << (low_half(address) & 3) : Key::kBytes;
  const Term tag = low_half(word >> records.low(kTableBits)) << Key::kTagShift;
  const uint32_t strong = use.role == Role::kStrongWrite ? Key::kStrong : 0;
  return joined(tag | bytes | strong, records.low(kSerials) + block_in_grid());
}

/// Whether a store would change memory, as far as can be told.
Term changes_memory(const Use& use, const Term& address) {
  const sass::Access& access = use.site.access;
  if (use.role != Role::kWrite || access.effect != sass::Access::Effect::kReplace) return 1U;
  const uint32_t piece = std::min(access.size, 8U);
  Term changes = 0U;
  for (uint32_t at = 0; at < access.size; at += piece) {
    const sass::Reg data = access.data == sass::RZ ? sass::RZ : access.data + at / 4;
    Term value = piece == 8 ? read_pair(data) : read(data);
    if (piece < 4) value = std::move(value) & ((1U << 8 * piece) - 1);
    changes = differs(load_if_valid(address + at, piece), std::move(value)) | std::move(changes);
  }
  return changes;
}

Term test_words(const Records& records, uint32_t site, const Use& use, const Term& address, const Term& changes) {
  return let(load64(records.own_clock()), [&](const Term& clock) {
    const Term stamp = (records.low(kLaunch) << kMostTimeBits) | time_of(records, use, clock);
    return let(joined(who(records, site, use), stamp), [&](const Term& entry) {
      return for_each_below(std::max(use.site.used / 4, 1U), [&](const Term& index) {
        const Term word = (address >> 2) + index;
        return let(key_of(records, use, address, word), [&](const Term& key) {
          return let(let(word, [&](const Term& named) { return row_of(records, named); }), [&](const Term& row) {
            return GlobalTest(records, site, use, clock, entry, key, row).all(changes);
          });
        });
      });
    });
  });
}

}  // namespace

Term test_global(const Records& records, uint32_t site, const Use& use, const Term& address) {
  return let(changes_memory(use, address),
             [&](const Term& changes) { return test_words(records, site, use, address, changes); });
}

}  // namespace warpstop::rewrite::races
