#include "runtime/preempt/verify.h"

#include <algorithm>
#include <chrono>
#include <random>

#include "runtime/preempt/execution.h"
#include "runtime/preempt/memory_image.h"

namespace warpstop::preempt {
namespace {

using Clock = std::chrono::steady_clock;
using Verdict = VerifyReport::Verdict;

constexpr unsigned kStopsPerSite = 3;
constexpr size_t kMostDifferences = 5;
// A warp that runs alone may be waiting for one that is held, so it gets only a moment.
constexpr unsigned kPollsAlone = 3;

class Verifier {
 public:
  Verifier(const device::Launch& launch, const VerifyRequest& request)
      : launch_(launch),
        request_(request),
        random_(request.seed),
        before_(launch),
        expected_(before_),
        found_(before_) {}

  VerifyReport run() {
    run_plain();
    expected_ = found_;
    try {
      std::vector<cubin::CodeAddress> sites = Execution(launch_).trap_addresses();
      report_.sites = sites.size();
      if (request_.sample) std::ranges::shuffle(sites, random_);
      if (is_steady()) try_sites(sites);
    } catch (const Refusal& refusal) {
      report_.verdict = Verdict::kRefused;
      report_.reason = refusal.what();
      found_.refresh();
    }
    if (!lost_) expected_.restore(found_);
    return report_;
  }

 private:
  void run_plain() {
    before_.restore(found_);
    const Clock::time_point start = Clock::now();
    device::run_untouched(launch_);
    patience_ = std::chrono::seconds(10) + 1000 * (Clock::now() - start);
    found_.refresh();
  }

  bool is_steady(unsigned runs = 1) {
    for (unsigned i = 0; i < runs && report_.verdict != Verdict::kUnsteady; ++i) {
      run_plain();
      if (const auto difference = found_.difference_from(expected_)) {
        report_.verdict = Verdict::kUnsteady;
        report_.reason = fmt::format("two plain runs differ: {}", *difference);
      }
    }
    return report_.verdict != Verdict::kUnsteady;
  }

  void try_sites(const std::vector<cubin::CodeAddress>& sites) {
    for (const cubin::CodeAddress site : sites) {
      if (lost_ || report_.differences.size() == kMostDifferences || report_.reached == request_.sample) break;
      // A few threads stopping is the harder case. If none of those few comes here, all are asked.
      if (try_site(site, random_filter()) || (!lost_ && try_site(site, {}))) ++report_.reached;
    }
    if (report_.differences.empty()) return;
    report_.verdict = Verdict::kDifferent;
    if (!lost_) is_steady(8);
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

  /// Returns whether any thread came to the site.
  bool try_site(cubin::CodeAddress site, const ThreadFilter& filter) {
    before_.restore(found_);
    const uint32_t stops_before = report_.stops;
    std::optional<std::string> difference;
    try {
      difference = debug(site, filter);
      found_.refresh();
      if (!difference) difference = found_.difference_from(expected_);
    } catch (const device::Fault& fault) {
      difference = fault.what();
      lost_ = true;
    }
    if (difference) report_.differences.push_back({site, *difference});
    return report_.stops > stops_before;
  }

  /// Runs the launch as a user might: a few stops at the site, a warp moved alone, then on with no breakpoint, which
  /// takes another shadow.
  std::optional<std::string> debug(cubin::CodeAddress site, const ThreadFilter& filter) {
    Execution execution(launch_, {.variant = {pick(3) == 0, request_.omitted}, .scrub = true});
    const Plan with_trap{{{.address = site, .filtered = true}}, filter};
    const Clock::time_point deadline = Clock::now() + patience_;
    const Poll overdue = [deadline] { return Clock::now() > deadline; };
    for (unsigned stops = 0; !overdue(); ++stops) {
      const Outcome outcome = execution.run(stops < kStopsPerSite ? with_trap : Plan(), overdue);
      if (outcome.finished) return std::nullopt;
      ++report_.stops;
      if (request_.tamper) request_.tamper(execution.stop());
      if (outcome.hits.empty() || pick(4) != 0) continue;
      Plan alone = with_trap;
      const ThreadId thread = outcome.hits[pick(outcome.hits.size())].thread;
      alone.only = {thread.block, 1U << thread.warp()};
      if (execution.run(alone, [polls = 0U]() mutable { return ++polls > kPollsAlone; }).finished) return std::nullopt;
    }
    return "the kernel did not end";
  }

  const device::Launch& launch_;
  const VerifyRequest& request_;
  std::mt19937_64 random_;
  MemoryImage before_, expected_, found_;  ///< between runs, the device holds `found_`
  Clock::duration patience_{};
  VerifyReport report_;
  bool lost_ = false;  ///< a fault has destroyed the context
};

}  // namespace

VerifyReport verify(const device::Launch& launch, const VerifyRequest& request) {
  std::optional<Verifier> verifier;
  try {
    // Memory is about to be wound back many times, which must not undo the work of other streams.
    launch.device->wait_for_program();
    verifier.emplace(launch, request);
  } catch (const std::exception& error) {
    device::run_untouched(launch);
    return {Verdict::kRefused, fmt::format("its memory could not be copied ({})", error.what())};
  }
  return verifier->run();
}

}  // namespace warpstop::preempt
