#include "runtime/preempt/verify.h"

#include <algorithm>
#include <chrono>
#include <random>
#include <utility>

#include "runtime/preempt/cache.h"
#include "runtime/preempt/checkpoint.h"
#include "runtime/preempt/delays.h"
#include "runtime/preempt/rewinding.h"

namespace warpstop::preempt {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using Verdict = VerifyReport::Verdict;
using cubin::CodeAddress;

constexpr unsigned kStopsPerSite = 3;
constexpr size_t kMostDifferences = 5;
constexpr unsigned kPlainRunsAtFirst = 2, kPlainRunsInDoubt = 24;
// A warp that runs alone may be waiting for one that is held, so it gets only a moment.
constexpr unsigned kPollsAlone = 3;
constexpr std::chrono::seconds kLongPlainRun = 5s;

/// The shadow neither ends nor stops, so it will hold the GPU for as long as the process lives.
class Stuck : public Error {
 public:
  Stuck() : Error("the kernel did not end, and could not be stopped") {}
};

std::string describe_mismatch(const device::Mismatch& mismatch) {
  return fmt::format("byte {} of the {} at {:#x} is {:#04x}, not {:#04x}{}", mismatch.offset, mismatch.range.size,
                     mismatch.range.start, mismatch.found, mismatch.saved,
                     mismatch.bytes > 1 ? fmt::format(", and {} more differ", mismatch.bytes - 1) : "");
}

class Verifier {
 public:
  Verifier(const device::Launch& launch, const VerifyRequest& request)
      : launch_(launch), request_(request), random_(request.seed) {}

  VerifyReport run() {
    try {
      check();
    } catch (const std::exception& failure) {
      report_.verdict = report_.differences.empty() ? Verdict::kRefused : Verdict::kDifferent;
      report_.reason = failure.what();
    }
    try {
      leave_plain_result();
    } catch (const std::exception& failure) {
      if (report_.verdict != Verdict::kDifferent) report_ = {Verdict::kRefused, failure.what()};
      report_.lost = report_.ran = has_run_ || plain_fault_;
    }
    // These are leaked on purpose, because freeing them would wait for the kernel that is stuck.
    if (stuck_) new std::tuple(std::move(before_), std::move(expected_), std::move(own_cache_), std::move(execution_));
    return report_;
  }

 private:
  void check() {
    // Memory is about to be wound back many times, which must not undo the work of other streams.
    launch_.device->wait_for_program();
    const std::vector<device::Range> memory = find_memory();
    begin_execution(false);
    std::vector<CodeAddress> sites = execution_->trap_addresses();
    report_.sites = sites.size();
    before_ = checkpoint_or_refuse(*launch_.device, memory);
    run_plain();
    expected_ = checkpoint_or_refuse(*launch_.device, memory);
    look_for_unsteadiness(kPlainRunsAtFirst);

    if (request_.sample) {
      std::ranges::shuffle(sites, random_);
      try_sample(sites, *request_.sample);
    } else {
      try_all(sites);
    }
    if (report_.differences.empty()) return;
    if (!faulted_) look_for_unsteadiness(kPlainRunsInDoubt);
    if (!faulted_ && report_.verdict != Verdict::kUnsteady) look_for_race();
    if (!faulted_ && report_.verdict == Verdict::kUnsteady) return report_.differences.clear();
    report_.verdict = Verdict::kDifferent;
  }

  std::vector<device::Range> find_memory() {
    const Clock::time_point start = Clock::now();
    try {
      return memory_to_rewind(launch_, {.cache = cache()}, [&] { remark_if_long(start); });
    } catch (const device::Fault& fault) {
      plain_fault_ = true;
      throw Error("a run with no stop faults: {}", fault.what());
    }
  }

  void leave_plain_result() {
    if (stuck_) throw Stuck();
    if (plain_fault_) throw Error("{}", report_.reason);
    if (expected_) return expected_->restore();
    if (!has_run_) run_plain();
  }

  // Plain runs.

  void remark_if_long(Clock::time_point start) {
    if (!request_.remark || Clock::now() - start < kLongPlainRun || std::exchange(has_remarked_, true)) return;
    request_.remark(fmt::format(
        "has run with no stop for {} s. While a launch is verified the program is held, so it cannot end if it waits "
        "for its host thread or for a later kernel. Leave such a kernel out, with --skip.",
        kLongPlainRun.count()));
  }

  void run_plain() {
    const Clock::time_point start = Clock::now();
    launch_.module->launch(launch_.kernel, launch_.shape, launch_.parameters);
    const bool is_first = !std::exchange(has_run_, true);
    try {
      while (!launch_.device->finished()) {
        if (is_first) remark_if_long(start);
      }
    } catch (const device::Fault& fault) {
      plain_fault_ = true;
      throw Error("a plain run faults: {}", fault.what());
    }
    time_limit_ = std::max(time_limit_, 5s + 300 * (Clock::now() - start));
  }

  /// An idle GPU runs a kernel in much the same order each time, and stops change that order. So these runs compete
  /// with other work, and start with other garbage in registers and shared memory.
  void look_for_unsteadiness(unsigned runs) {
    for (unsigned i = 0; i < runs && report_.verdict != Verdict::kUnsteady; ++i) {
      before_->restore();
      launch_.device->dirty();
      launch_.device->disturb();
      run_plain();
      if (const auto mismatch = expected_->compare()) {
        report_.verdict = Verdict::kUnsteady;
        report_.reason = "two plain runs differ: " + describe_mismatch(*mismatch);
      }
    }
  }

  /// Some races show in no plain run, since one warp is always far ahead of another.
  void look_for_race() {
    std::vector<CodeAddress> suspects;
    for (const VerifyReport::Difference& each : report_.differences) suspects.push_back(each.site);
    execution_.reset();
    const Clock::time_point deadline = Clock::now() + 4 * time_limit_;
    const auto found = differs_when_delayed(launch_, {.cache = cache()}, suspects, *before_, *expected_,
                                            [&] { return Clock::now() > deadline; });
    if (!found) return;
    report_.verdict = Verdict::kUnsteady;
    report_.reason = fmt::format("it has a race of its own. With no stop, but with {} delayed, {}", found->delayed,
                                 describe_mismatch(found->mismatch));
  }

  // Choosing sites.

  bool has_seen_enough() const { return faulted_ || report_.differences.size() >= kMostDifferences; }

  void try_all(std::span<const CodeAddress> sites) {
    for (const CodeAddress site : sites) {
      if (has_seen_enough()) return;
      // It is harder to stop a few threads than all. If none of the few reaches the site, all are tried.
      if (try_site(site, random_filter()) || (!faulted_ && try_site(site, {}))) ++report_.reached;
    }
  }

  /// Most of a library kernel's code is for other shapes, so one run first finds which of many sites are reached.
  void try_sample(std::span<const CodeAddress> sites, uint32_t sample) {
    for (size_t sifted = 0; sifted < sites.size() && report_.reached < sample && !has_seen_enough();) {
      // Try as many sites as should contain the missing ones. With far more, the first to run would be the sample.
      const uint64_t missing = sample - report_.reached;
      const size_t count = std::min<uint64_t>(missing * (sifted + 1) / (report_.reached + 1), sites.size() - sifted);
      for (const auto& [site, thread] : find_reached(sites.subspan(sifted, count), missing)) {
        ++report_.reached;
        if (!has_seen_enough()) try_site(site, including(thread, random_filter()));
      }
      sifted += count;
    }
  }

  uint32_t pick(uint32_t choices) { return random_() % choices; }

  ThreadFilter random_filter() {
    const auto sparse = [this](unsigned halvings) {
      uint32_t bits = ~0U;
      while (halvings-- > 0) bits &= random_();
      return bits;
    };
    const std::array lanes{kAllLanes, 1U << pick(kWarpSize), sparse(2), sparse(3)};
    const std::array warps{~0U, 1U << pick(launch_.shape.warps_per_block()), sparse(1)};
    return {lanes[pick(lanes.size())], warps[pick(warps.size())], pick(3) == 0 ? 1U : 0U, 0};
  }

  static ThreadFilter including(ThreadId thread, ThreadFilter filter) {
    return {filter.lanes | 1U << thread.lane(), filter.warps | 1U << thread.warp(), filter.block_mask,
            static_cast<uint32_t>(thread.block & filter.block_mask)};
  }

  // Debugged runs.

  Cache* cache() const { return request_.cache != nullptr ? request_.cache : own_cache_.get(); }

  void begin_execution(bool no_spares) {
    execution_.reset();  // the old execution goes first, so that the new one can reuse its buffers
    execution_ = std::make_unique<Execution>(launch_, Options{{no_spares}, /*scrub=*/true, cache()});
  }

  /// Runs once with a trap at each site, removed when it is hit. Returns a thread for each of the first `most` hit.
  std::map<CodeAddress, ThreadId> find_reached(std::span<const CodeAddress> sites, size_t most) {
    std::map<CodeAddress, ThreadId> reached;
    Plan plan;
    for (const CodeAddress site : sites) plan.traps.push_back({.address = site});
    site_ = sites.front();
    const size_t differences_before = report_.differences.size();
    attempt([&] {
      for (Outcome outcome = advance(plan); !outcome.finished; outcome = advance(plan)) {
        std::ranges::shuffle(outcome.hits, random_);
        for (const Hit& hit : outcome.hits) {
          if (reached.size() < most) reached.try_emplace(site_ = plan.traps[hit.trap].address, hit.thread);
        }
        std::erase_if(plan.traps,
                      [&](const auto& trap) { return reached.size() == most || reached.contains(trap.address); });
      }
    });
    if (report_.differences.size() > differences_before && reached.size() > 1) {
      report_.differences.back().what += fmt::format(" (the last of {} sites in one run)", reached.size());
    }
    return reached;
  }

  /// Runs the launch as a user might: a few stops at the site, a warp moved alone, then on with no breakpoint, which
  /// takes another shadow. Returns whether any thread came to the site.
  bool try_site(CodeAddress site, const ThreadFilter& filter) {
    const uint32_t stops_before = report_.stops;
    const Plan with_trap{{{.address = site, .filtered = true}}, filter};
    site_ = site;
    attempt([&] {
      for (unsigned stops = 0;; ++stops) {
        Plan plan = stops < kStopsPerSite ? with_trap : Plan();
        if (stops == 1) plan.skipped_stops = pick(2);  // as a slice does, with no trip through the host
        const Outcome outcome = advance(plan);
        if (outcome.finished) return;
        if (outcome.hits.empty() || pick(4) != 0) continue;
        Plan alone = with_trap;
        const ThreadId thread = outcome.hits[pick(outcome.hits.size())].thread;
        alone.only = {thread.block, 1U << thread.warp()};
        if (advance(alone).finished) return;
      }
    });
    return report_.stops > stops_before;
  }

  /// Runs the launch from its start, by a function that takes it to its end, and notes what differs.
  void attempt(const std::function<void()>& drive) {
    before_->restore();
    begin_execution(pick(3) == 0);
    try {
      drive();
      const auto mismatch = report_.verdict == Verdict::kUnsteady ? std::nullopt : expected_->compare();
      if (mismatch) report_.differences.push_back({site_, describe_mismatch(*mismatch)});
    } catch (const Stuck& failure) {
      stuck_ = true;
      fail(failure.what());
    } catch (const Error& failure) {
      if (!execution_->started()) throw;
      fail(failure.what());
    }
  }

  void fail(const char* what) {
    report_.differences.push_back({site_, what});
    faulted_ = true;
  }

  /// Runs to the next stop, or to the end.
  Outcome advance(const Plan& plan) {
    std::optional<Clock::time_point> deadline;
    unsigned polls = 0;
    Outcome outcome = execution_->run(plan, [&] {
      const Clock::time_point now = Clock::now();
      if (!deadline) deadline = now + time_limit_;
      if (now > *deadline + time_limit_ / 2) throw Stuck();
      return now > *deadline || (plan.only && ++polls > kPollsAlone);
    });
    if (outcome.finished || plan.only) return outcome;
    if (outcome.hits.empty() && deadline && Clock::now() > *deadline) throw Error("the kernel did not end");
    ++report_.stops;
    return outcome;
  }

  const device::Launch& launch_;
  const VerifyRequest& request_;
  std::mt19937_64 random_;
  std::unique_ptr<device::Checkpoint> before_, expected_;
  std::unique_ptr<Cache> own_cache_ = std::make_unique<Cache>();
  std::unique_ptr<Execution> execution_;
  CodeAddress site_;  ///< the site to blame for a difference
  Clock::duration time_limit_{};
  VerifyReport report_;
  bool has_run_ = false, has_remarked_ = false, plain_fault_ = false;
  bool faulted_ = false, stuck_ = false;  ///< these describe a debugged run
};

}  // namespace

VerifyReport verify(const device::Launch& launch, const VerifyRequest& request) {
  return Verifier(launch, request).run();
}

}  // namespace warpstop::preempt
