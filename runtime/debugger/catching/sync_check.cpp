// The host's side of `catch sync`. The GPU stops a warp on a suspicion, and the stop has what decides it.

#include <bit>

#include "instrumentation/sass/mbarriers.h"
#include "instrumentation/sass/synchronization.h"
#include "runtime/debugger/catching/absent_lanes.h"
#include "runtime/debugger/catching/check.h"
#include "runtime/debugger/catching/check_memory.h"
#include "runtime/debugger/catching/own_frame.h"
#include "runtime/debugger/catching/thread_access.h"
#include "runtime/debugger/describe.h"
#include "support/words.h"

namespace warpstop::debugger {
namespace {

using rewrite::SyncSite;
using SyncFault = SyncSite::Fault;

/// `lane 3`, `lanes 0-7, 16`
std::string lanes_text(LaneMask lanes) {
  std::vector<std::string> runs;
  for (uint64_t left = lanes; left != 0;) {
    const int first = std::countr_zero(left), count = std::countr_one(left >> first);
    runs.push_back(count == 1 ? std::to_string(first) : fmt::format("{}-{}", first, first + count - 1));
    left &= ~uint64_t{0} << (first + count);
  }
  return (std::has_single_bit(lanes) ? "lane " : "lanes ") + comma_list(runs);
}

bool names_lane(LaneMask lanes, ThreadId thread) { return (lanes >> thread.lane() & 1) != 0; }

ThreadId first_in(LaneMask lanes, ThreadId of_warp) {
  return {of_warp.block, of_warp.warp() * kWarpSize + static_cast<uint32_t>(std::countr_zero(lanes))};
}

Finding sync_finding(std::string message, std::optional<std::string> advice = std::nullopt) {
  return {{api::CatchKind::kSync, std::move(message), std::move(advice)}};
}

class SyncCheck : public Check {
 public:
  SyncCheck(Target& target, CheckMemory& memory)
      : target_(target), memory_(memory), found_(target.code(), memory.first_word(), !memory.late()) {
    for (const SyncSite& site : found_.sites) sites.push_back({site.offset, site.fails});
    hooks = std::move(found_.hooks);
    unchecked = std::move(found_.unchecked);
    if (sites.empty() || !memory.empty()) return;
    const device::Address records = memory.allocate(found_.records_size(target.launch().shape.grid.volume()));
    std::ranges::copy(found_.check_words(records), memory.words.begin());
  }

  void begin() override {
    absent_lanes_.reset();
    used_reads_.clear();
  }

  bool confirms(size_t site, ThreadId thread, expression::Spaces& spaces) override {
    spaces_ = &spaces;
    finding_ = judge(found_.sites[site], thread);
    return finding_.has_value();
  }

  Finding describe(size_t /*site*/, ThreadId /*thread*/, expression::Spaces& /*spaces*/) override {
    return finding_.value_or(Finding{});
  }

  std::optional<rewrite::GuardedSite> when_suppressed(size_t index) override {
    using rewrite::Condition;
    const SyncSite& site = found_.sites[index];
    if (!site.keeps_records()) return std::nullopt;
    const Condition::Type type = Condition::Type::kU32;
    return {
        {site.offset, Condition::of(Condition::Operation::kSequence, type, site.fails, Condition::constant(type, 0))}};
  }

  std::optional<std::string> finish() override {
    if (memory_.words[kLostTrack] == 0) return std::nullopt;
    return "values from absent lanes that could not be followed to their use";
  }

 private:
  // These check words are only the host's.
  static constexpr size_t kLostTrack = 3, kIdleStops = 4;
  /// After so many reads that did not matter, in blocks where others did, such reads are let pass too.
  static constexpr uint64_t kMostIdleStops = 64;

  std::optional<Finding> judge(const SyncSite& site, ThreadId thread) {
    switch (site.fault) {
      case SyncFault::kWrongMask: return wrong_mask(site, thread);
      case SyncFault::kWaitsElsewhere: return waits_elsewhere(site, thread);
      case SyncFault::kAbsentLane: return absent_lane(site, thread);
      case SyncFault::kSkippedByLanes: return skipped_by_lanes(site, thread);
      case SyncFault::kCalledElsewhere: return called_elsewhere(site, thread);
      case SyncFault::kSkippedByWarps: return at_call(skipped_by_warps(thread));
      case SyncFault::kBarrierCount: return at_call(bad_count(site, thread));
      case SyncFault::kBarrierPhase: return at_call(bad_phase(site, thread));
      default: return at_call(misused_mbarrier(site, thread));
    }
  }

  static std::optional<Finding> at_call(std::optional<Finding> finding) {
    if (finding) finding->at_call = true;
    return finding;
  }

  uint32_t value(const rewrite::Condition& term, ThreadId thread) const {
    return static_cast<uint32_t>(value_in(term, thread, *spaces_));
  }

  const state::Thread& saved(ThreadId thread) { return *target_.stop().find_thread(thread); }
  LaneMask live_lanes(ThreadId thread) { return target_.stop().blocks.warps(thread.block)[thread.warp()].live; }

  template <typename Test>
  LaneMask lanes_that(ThreadId of_warp, const Test& holds) {
    LaneMask found = 0;
    for (LaneMask left = live_lanes(of_warp); left != 0; left &= left - 1) {
      if (holds(first_in(left, of_warp))) found |= left & (0 - left);
    }
    return found;
  }

  /// The lanes that run the site's instruction together with a thread.
  LaneMask executing_with(const SyncSite& site, ThreadId thread) {
    return lanes_that(thread, [&](ThreadId other) {
      return saved(other).pc == saved(thread).pc && saved(other).group == saved(thread).group &&
             value(site.executes, other) != 0;
    });
  }

  std::vector<cubin::CodeAddress> calls_of(ThreadId thread) {
    std::vector<cubin::CodeAddress> calls;
    for (const symbols::Frame& frame : symbols::unwind(target_.symbols(), target_.stop(), thread).frames)
      calls.push_back(frame.pc);
    return calls;
  }

  api::Related related(std::string role, ThreadId thread) {
    return {std::move(role), place_of(target_.symbols(), programs_frame(target_, thread).second.scope),
            thread_of(target_.launch().shape, thread)};
  }

  std::optional<Finding> wrong_mask(const SyncSite& site, ThreadId thread) {
    const LaneMask mask = value(site.subject, thread), together = executing_with(site, thread);
    if (!names_lane(together, thread)) return std::nullopt;
    if (!names_lane(mask, thread)) {
      return sync_finding(fmt::format("Lane {} is not in its own mask, {:#010x}.", thread.lane(), mask),
                          "The mask of a shuffle, a vote or a __syncwarp() must name each lane that calls it.");
    }
    // Lanes may be in one function for different calls, of which one waits for the other to end.
    const LaneMask others = lanes_that(thread, [&](ThreadId other) {
      if (!names_lane(together, other)) return false;
      const LaneMask its = value(site.subject, other);
      if (((its ^ mask) & live_lanes(thread)) == 0 || !names_lane(its, other)) return false;
      const int naming = (names_lane(mask, other) ? 1 : 0) + (names_lane(its, thread) ? 1 : 0);
      return naming == 2 || (naming == 1 && calls_of(other) == calls_of(thread));
    });
    if (others == 0) return std::nullopt;
    const ThreadId other = first_in(others, thread);
    return sync_finding(fmt::format("The masks disagree: lane {} has {:#010x}, and lane {} has {:#010x}.",
                                    thread.lane(), mask, other.lane(), value(site.subject, other)),
                        "All lanes that a mask names must give that same mask.");
  }

  const rewrite::WarpWait* wait_of(ThreadId thread) {
    const auto wait = found_.waits.find(target_.code().offset_of(saved(thread).pc).value_or(UINT32_MAX));
    return wait == found_.waits.end() ? nullptr : &wait->second;
  }

  std::optional<Finding> waits_elsewhere(const SyncSite& site, ThreadId thread) {
    const rewrite::WarpWait& own = found_.waits.at(site.offset);
    const LaneMask mask = value(own.mask, thread), live = live_lanes(thread);
    const LaneMask apart = lanes_that(thread, [&](ThreadId other) {
      const state::ThreadStatus status = saved(other).status;
      const bool waits = status == state::ThreadStatus::kAtWarpSync || status == state::ThreadStatus::kAtBlockBarrier;
      const rewrite::WarpWait* its = waits && names_lane(mask, other) ? wait_of(other) : nullptr;
      if (its == nullptr || !names_lane(value(its->mask, other), thread)) return false;
      return its->meeting != own.meeting || ((value(its->mask, other) ^ mask) & live) != 0;
    });
    if (apart == 0) return std::nullopt;
    const ThreadId other = first_in(apart, thread);
    const LaneMask its_mask = value(wait_of(other)->mask, other);
    const bool same_mask = ((its_mask ^ mask) & live) == 0;
    Finding finding = sync_finding(
        fmt::format("Lanes of warp {} wait for each other at different places: {} here, and {} elsewhere{}.",
                    thread.warp(), lanes_text(executing_with(site, thread)), lanes_text(apart),
                    same_mask ? "" : fmt::format(", with the masks {:#010x} and {:#010x}", mask, its_mask)));
    finding.related = {related("where the others wait", other)};
    // Regions with one mask release each other, and one of them is run for all.
    finding.fatal = !(same_mask && own.is_collective && wait_of(other)->is_collective);
    if (finding.fatal) finding.advice = "Going on would hang the warp for good.";
    return finding;
  }

  void excuse(const rewrite::ShuffleSite& shuffle, LaneMask lanes) {
    device::Device& device = *target_.launch().device;
    LaneMask excused = 0;
    device.read(memory_.words[0] + shuffle.excused, writable_bytes_of(excused));
    excused |= lanes;
    device.write(memory_.words[0] + shuffle.excused, bytes_of(excused));
  }

  /// Of some lanes that may read absent ones, those whose reads matter. The GPU is told to pass over harmless ones.
  LaneMask readers_that_matter(const SyncSite& site, ThreadId thread, LaneMask lanes) {
    if (!absent_lanes_) absent_lanes_.emplace(target_, found_);
    const AbsentLanes::Verdict verdict = absent_lanes_->judge(thread, lanes);
    if (verdict.readers != 0) return verdict.readers;
    // Lanes that spin until another block goes on never come to the shuffle in a rehearsal. They are not absent.
    const auto reads_live_lane = [&](ThreadId other) {
      return ((live_lanes(thread) & value(site.amount, other)) >> value(site.subject, other) & 1) != 0;
    };
    const bool only_late =
        verdict.harmless && verdict.harmless->empty() &&
        lanes_that(thread, [&](ThreadId other) { return names_lane(lanes, other) && !reads_live_lane(other); }) == 0;
    if (!verdict.is_known && !only_late) memory_.words[kLostTrack] = 1;
    if (!verdict.harmless && ++memory_.words[kIdleStops] <= kMostIdleStops) return 0;
    const auto harmless = verdict.harmless.value_or(std::map<rewrite::KernelOffset, LaneMask>());
    for (const auto& [offset, shuffle] : found_.shuffles) {
      const auto readers = harmless.find(offset);
      const LaneMask passed =
          (readers == harmless.end() ? 0 : readers->second) | (shuffle.site == site.offset ? lanes : 0);
      if (passed != 0) excuse(shuffle, passed);
    }
    return 0;
  }

  std::optional<Finding> absent_lane(const SyncSite& site, ThreadId thread) {
    // Blocks that stop alike share one verdict.
    const std::pair warp(ThreadId{thread.block, thread.warp()}, site.offset);
    if (used_reads_.empty() || warp != last_warp_) {
      last_warp_ = warp;
      const LaneMask together = executing_with(site, thread);
      const LaneMask suspects = lanes_that(thread, [&](ThreadId other) {
        if (!names_lane(together, other)) return false;
        const uint32_t source = value(site.subject, other);
        return source != other.lane() && ((together & value(site.amount, other)) >> source & 1) == 0;
      });
      const auto [known, added] = used_reads_.try_emplace({calls_of(thread), thread.warp(), together, suspects});
      if (added) known->second = readers_that_matter(site, thread, suspects);
      readers_ = known->second;
    }
    if (!names_lane(readers_, thread)) return std::nullopt;
    const uint32_t source = value(site.subject, thread);
    const ThreadId read = first_in(1U << source, thread);
    const LaneMask mask = value(site.amount, thread);
    const std::string why = read.thread >= target_.launch().shape.threads_per_block() ? "is beyond the end of the block"
                            : !names_lane(live_lanes(thread), read)                   ? "has exited"
                            : !names_lane(mask, read) ? fmt::format("is not in the mask {:#010x}", mask)
                                                      : "does not take part";
    return sync_finding(fmt::format("Lane {} shuffles from lane {}, which {}.", thread.lane(), source, why),
                        "The value is undefined, and the block's results depend on it.");
  }

  Finding skipped_by_lanes(const SyncSite& site, ThreadId thread) {
    const LaneMask coming = executing_with(site, thread);
    return sync_finding(fmt::format("Only a part of warp {} comes to this block barrier: {}, and not {}.",
                                    thread.warp(), lanes_text(coming), lanes_text(live_lanes(thread) & ~coming)));
  }

  std::optional<Finding> called_elsewhere(const SyncSite& site, ThreadId thread) {
    const LaneMask together = executing_with(site, thread);
    const LaneMask apart = together & lanes_that(thread, [&](ThreadId other) {
                             return value(site.subject, other) != value(site.subject, thread);
                           });
    if (apart == 0) return std::nullopt;
    Finding finding =
        sync_finding(fmt::format("Lanes of warp {} wait for each other at different places: {} here, and {} elsewhere.",
                                 thread.warp(), lanes_text(together & ~apart), lanes_text(apart)));
    finding.related = {related("where the others wait", first_in(apart, thread))};
    return finding;
  }

  std::optional<rewrite::EarlierArrival> earlier_arrival(ThreadId thread) {
    uint64_t evidence = 0;
    target_.launch().device->read(memory_.words[0] + found_.evidence_of(thread), writable_bytes_of(evidence));
    return found_.earlier_arrival(evidence);
  }

  api::Related related(std::string role, const rewrite::EarlierArrival& arrival) {
    return {std::move(role),
            place_of(target_.symbols(), calling_scope(target_, target_.code().address_at(arrival.offset)))};
  }

  std::optional<Finding> skipped_by_warps(ThreadId thread) {
    const std::optional<rewrite::EarlierArrival> other = earlier_arrival(thread);
    if (!other) return std::nullopt;
    Finding finding = sync_finding(
        fmt::format("Warp {} comes to this block barrier while another is at a different one.", thread.warp()),
        "One of the two barriers lies on the way from the other, so some warps have skipped a barrier.");
    finding.related = {related("the other warp's barrier", *other)};
    return finding;
  }

  Finding bad_count(const SyncSite& site, ThreadId thread) {
    const uint32_t threads = value(site.amount, thread);
    const std::string why = threads % kWarpSize != 0 ? "which is not a multiple of 32"
                            : threads == 0
                                ? "which an arrival cannot have"
                                : fmt::format("but the block has {}", target_.launch().shape.threads_per_block());
    Finding finding = sync_finding(
        fmt::format("Barrier {} is given a count of {} threads, {}.", value(site.subject, thread), threads, why));
    finding.fatal = threads > target_.launch().shape.warps_per_block() * kWarpSize;
    return finding;
  }

  std::optional<Finding> bad_phase(const SyncSite& site, ThreadId thread) {
    const std::optional<rewrite::EarlierArrival> earlier = earlier_arrival(thread);
    if (!earlier) return std::nullopt;
    const uint32_t barrier = value(site.subject, thread);
    const auto count_text = [](uint32_t threads) {
      return threads == 0 ? "the whole block" : counted(threads, "thread");
    };
    Finding finding = sync_finding(
        earlier->is_own
            ? fmt::format("Warp {} arrives at barrier {} again, and nothing has made it wait for the barrier to open.",
                          thread.warp(), barrier)
            : fmt::format("The counts of barrier {} disagree: warp {} gives it {}, and another has given it {}.",
                          barrier, thread.warp(), count_text(value(site.amount, thread)),
                          count_text(earlier->threads)));
    finding.related = {related(earlier->is_own ? "its earlier arrival" : "the other arrival", *earlier)};
    return finding;
  }

  std::optional<std::string> excess_arrivals(const SyncSite& site, ThreadId thread) {
    const uint32_t address = value(site.subject, thread);
    uint64_t bits = 0, arrivals = 0;
    target_.stop().read_shared(thread.block, address, writable_bytes_of(bits));
    for (LaneMask left = executing_with(site, thread); left != 0; left &= left - 1) {
      const ThreadId other = first_in(left, thread);
      if (value(site.subject, other) == address) arrivals += value(site.amount, other);
    }
    const std::optional<sass::MbarrierState> state = sass::mbarrier_state(target_.code().architecture(), bits);
    if (!state) return "is not initialized";
    if (arrivals <= state->missing_arrivals) return std::nullopt;
    return fmt::format("gets {} from warp {}, but lacks only {} of {} in phase {}", counted(arrivals, "arrival"),
                       thread.warp(), state->missing_arrivals, state->expected_arrivals, state->parity);
  }

  std::optional<Finding> misused_mbarrier(const SyncSite& site, ThreadId thread) {
    std::optional<std::string> what = "is not initialized";
    if (site.fault == SyncFault::kMbarrierArrivals) what = excess_arrivals(site, thread);
    if (site.fault == SyncFault::kMbarrierCount) {
      what = fmt::format("is given a count of {}, which is not from 1 to {}", value(site.amount, thread),
                         sass::kMostMbarrierArrivals);
    }
    if (!what) return std::nullopt;
    const uint64_t address = value(site.subject, thread) % state::Windows::kSize;
    Finding finding = sync_finding(fmt::format("The mbarrier at shared {:#x} {}.", address, *what));
    finding.space = "shared";
    finding.address = api::Hex{address};
    if (site.fault == SyncFault::kMbarrierUnset)
      finding.advice = "One thread must initialize it, and the block must synchronize before others use it.";
    return finding;
  }

  Target& target_;
  CheckMemory& memory_;
  rewrite::SyncChecks found_;
  expression::Spaces* spaces_ = nullptr;
  std::optional<Finding> finding_;

  // What is known of this stop's shuffles.
  std::optional<AbsentLanes> absent_lanes_;
  /// By the calls that led there, the warp, its lanes that take part, and those of them that may read absent ones.
  std::map<std::tuple<std::vector<cubin::CodeAddress>, uint32_t, LaneMask, LaneMask>, LaneMask> used_reads_;
  std::pair<ThreadId, rewrite::KernelOffset> last_warp_;
  LaneMask readers_ = 0;
};

}  // namespace

std::unique_ptr<Check> make_sync_check(Target& target, CheckMemory& memory) {
  return std::make_unique<SyncCheck>(target, memory);
}

bool has_sync_to_check(rewrite::KernelCode code) { return !rewrite::SyncChecks(code, 0, true).sites.empty(); }

}  // namespace warpstop::debugger
