#include "runtime/race/race.h"

#include <algorithm>

#include "instrumentation/sass/traits.h"
#include "runtime/compare/buffers.h"
#include "runtime/preempt/cache.h"
#include "runtime/preempt/checkpoint.h"
#include "runtime/preempt/driver_state.h"
#include "runtime/preempt/rewinding.h"
#include "runtime/race/schedule.h"
#include "support/exceptions.h"

namespace warpstop::race {
namespace {

using Request = api::FindRaces;
using Verdict = api::RaceVerdict;

// Memory that is never written starts as one of these bytes. The second makes a sizeable number in every type.
constexpr uint8_t kCleared = 0, kGarbage = 0x4b;

void run_plain(const device::Launch& launch, const Start& start) {
  if (start.stop == nullptr) return device::run_untouched(launch);
  preempt::Execution execution(launch, start.options);
  execution.adopt(*start.stop);
  execution.run({}, nullptr);
}

class RaceFinder {
 public:
  RaceFinder(const device::Launch& launch, const symbols::Symbols& symbols, const Start& start)
      : launch_(launch), start_(start) {
    memory_ = preempt::memory_to_rewind(launch_, options());
    const preempt::Execution execution(launch_, options());
    // In a program, the trial run of memory_to_rewind() has already found out what the kernel really does.
    const auto reason = preempt::why_irreversible(execution.code());
    if (reason && !launch.device->has_program()) throw Refusal("{}", *reason);
    has_atomics_ = std::ranges::any_of(execution.code().instructions(), sass::is_atomic);
    buffers_ = compare::buffers_of(launch, symbols, execution.program_allocations());
    inputs_ = checkpoint();
  }

  Report run(const Request& request, const Inspect& inspect) {
    const auto began = std::chrono::steady_clock::now();
    run_plain(launch_, start_);
    plain_time_ = std::chrono::steady_clock::now() - began;
    std::unique_ptr<device::Checkpoint> plain;
    try {
      plain = checkpoint();
      study(request, *plain);
      if (report_.reason.empty()) run_inspection(inspect);
    } catch (const device::Fault& fault) {
      report_.verdict = report_.seed ? Verdict::kRace : Verdict::kUnwritten;
      report_.reason = fmt::format("it faults: {}", fault.what());
    } catch (const std::exception& failure) {
      report_ = {.verdict = Verdict::kRefused, .reason = message_of(failure)};
    }
    try {
      if (plain) plain->restore();
    } catch (const Error&) {
      if (report_.reason.empty()) throw;  // else a fault has taken the context with it
    }
    return report_;
  }

 private:
  std::unique_ptr<device::Checkpoint> checkpoint() { return preempt::make_checkpoint(*launch_.device, memory_); }

  preempt::Options options() {
    preempt::Options chosen = start_.options;
    if (chosen.cache == nullptr) chosen.cache = &cache_;
    return chosen;
  }

  void study(const Request& request, device::Checkpoint& plain) {
    try_schedules(request, std::nullopt, plain);
    if (start_.stop == nullptr && report_.reason.empty()) look_for_unwritten(request);
  }

  void run_inspection(const Inspect& inspect) {
    inputs_->restore();
    try {
      inspect(std::chrono::seconds(10) + 1000 * plain_time_);
    } catch (const Refusal&) {
      // The schedules' verdict stands, with no lines.
    }
  }

  /// A kernel that reads what it never wrote seems racy, since schedules change what earlier blocks leave behind. And a
  /// racy one may read before another thread has written. Only that kind is still racy with leftovers cleared.
  void look_for_unwritten(const Request& request) {
    const Report found = report_;
    report_ = {.runs = found.runs};
    if (!rerun({.filling = kCleared})) return;
    const std::unique_ptr<device::Checkpoint> cleared = checkpoint();
    const auto is_racy_when_cleared = [&] {
      try_schedules({.runs = std::max(request.runs, Request().runs), .seed = request.seed}, kCleared, *cleared);
      return report_.verdict == Verdict::kRace;
    };
    // Garbage could cause a fault, so it is not tried on a kernel that is known to be racy.
    if (found.verdict != Verdict::kRace || !is_racy_when_cleared()) {
      report_.seed.reset();
      if (!rerun({.filling = kGarbage})) return;
      std::vector<compare::Difference> differences = differences_from(*cleared);
      if (judge(differences) == Verdict::kRace) {
        if (found.verdict != Verdict::kRace && is_racy_when_cleared()) return;
        report_ = {.verdict = Verdict::kUnwritten, .runs = found.runs, .differences = std::move(differences)};
        return;
      }
    }
    report_ = found;
  }

  /// Goes on past last-bit differences, which could hide a gross one.
  void try_schedules(const Request& request, std::optional<uint8_t> filling, device::Checkpoint& expected) {
    for (uint32_t run = 0; run < request.runs && report_.verdict != Verdict::kRace; ++run) {
      const std::optional<uint64_t> shown = std::exchange(report_.seed, request.seed + run);
      report_.runs = std::max(report_.runs, run + 1);
      if (!rerun({report_.seed, filling})) return;
      std::vector<compare::Difference> differences = differences_from(expected);
      if (judge(differences) > report_.verdict) {
        report_.verdict = judge(differences);
        report_.differences = std::move(differences);
      } else {
        report_.seed = shown;
      }
    }
  }

  Verdict judge(std::span<const compare::Difference> differences) const {
    if (differences.empty()) return Verdict::kSame;
    const bool last_bits = std::ranges::all_of(differences, &compare::Difference::last_bits);
    return last_bits && has_atomics_ ? Verdict::kRounding : Verdict::kRace;
  }

  /// False if the kernel hung, which is then the verdict.
  bool rerun(Schedule schedule) {
    schedule.plain_time = plain_time_;
    inputs_->restore();
    preempt::Execution execution(launch_, options());
    if (start_.stop != nullptr) execution.adopt(*start_.stop);
    if (run_under(schedule, execution)) return true;
    report_.verdict = schedule.seed ? Verdict::kRace : Verdict::kUnwritten;
    report_.differences.clear();
    report_.reason = "it does not end";
    return false;
  }

  /// Memory is compared on the device, and fetched only if it differs. In that case `expected` is restored afterwards.
  std::vector<compare::Difference> differences_from(device::Checkpoint& expected) {
    const std::optional<device::Mismatch> mismatch = expected.compare();
    if (!mismatch) return {};
    std::vector<compare::Buffer> buffers = buffers_;
    const auto has_mismatch = [&](const compare::Buffer& buffer) {
      return buffer.range.contains(mismatch->range.start + mismatch->offset);
    };
    if (std::ranges::none_of(buffers, has_mismatch)) {
      buffers.push_back({fmt::format("{:#x}", mismatch->range.start), mismatch->range});
    }
    std::vector<Bytes> found;
    found.reserve(buffers.size());
    for (const compare::Buffer& buffer : buffers) found.push_back(compare::contents_of(*launch_.device, buffer.range));
    expected.restore();

    std::vector<compare::Difference> differences;
    for (size_t i = 0; i < buffers.size(); ++i) {
      const auto& [name, range, element] = buffers[i];
      auto difference = compare::difference(name, element, compare::contents_of(*launch_.device, range), found[i]);
      if (difference) differences.push_back(std::move(*difference));
    }
    std::ranges::stable_sort(differences, {}, &compare::Difference::last_bits);
    return differences;
  }

  const device::Launch& launch_;
  const Start& start_;
  std::vector<device::Range> memory_;
  std::vector<compare::Buffer> buffers_;
  std::unique_ptr<device::Checkpoint> inputs_;
  preempt::Cache cache_;
  std::chrono::steady_clock::duration plain_time_{};
  bool has_atomics_ = false;
  Report report_;
};

}  // namespace

Report find_races(const device::Launch& launch, const symbols::Symbols& symbols, const Request& request,
                  const Start& start, const Inspect& inspect) {
  std::optional<RaceFinder> finder;
  try {
    // Memory is about to be wound back, which must not undo the work of other streams.
    launch.device->wait_for_program();
    finder.emplace(launch, symbols, start);
  } catch (const device::Fault&) {
    throw;
  } catch (const std::exception& failure) {
    run_plain(launch, start);
    return {.verdict = Verdict::kRefused, .reason = message_of(failure)};
  }
  return finder->run(request, inspect);
}

}  // namespace warpstop::race
