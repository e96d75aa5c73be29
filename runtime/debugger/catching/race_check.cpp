// The host's side of `catch race`: it gives a launch its records, and reads what a stopped thread has found there.

#include <algorithm>
#include <bit>

#include "runtime/debugger/catching/check.h"
#include "runtime/debugger/catching/own_frame.h"
#include "runtime/debugger/catching/race_history.h"
#include "runtime/debugger/catching/thread_access.h"
#include "runtime/debugger/describe.h"

namespace warpstop::debugger {
namespace {

using rewrite::races::Report;
using rewrite::races::Word;

/// What a launch's check keeps through its stops.
struct RaceLaunch {
  RacingLaunch own;
  std::shared_ptr<RaceTable> table;
};

/// Blocks end in about the order in which they start, so with this many slots two seldom have the same at once.
uint32_t slot_bits_for(const device::Launch& launch) {
  const uint64_t resident = std::max(launch.module->resident_blocks(launch.kernel, launch.shape), 32U);
  return std::bit_width(std::min<uint64_t>(launch.shape.grid.volume(), 2 * resident) - 1);
}

std::string access_name(const rewrite::races::RaceSite& site) {
  if (!site.access) return "bulk copy";
  constexpr std::array kNames{"load", "store", "atomic"};
  return kNames.at(static_cast<size_t>(site.access->access.kind));
}

/// An earlier access has no backtrace. Inside one of CUDA's own functions its caller is known if there is only one.
cubin::CodeAddress programs_address(Target& target, rewrite::KernelOffset offset) {
  constexpr unsigned kDeepestLibrary = 8;
  const rewrite::KernelCode code = target.code();
  for (unsigned depth = 0, at = offset;
       depth < kDeepestLibrary && target.symbols().level() == symbols::DebugLevel::kFull; ++depth) {
    if (!std::ranges::all_of(target.symbols().frames_at(code.address_at(at)), is_cudas_own)) return code.address_at(at);
    const std::vector<rewrite::KernelOffset> callers = rewrite::races::callers_of(code, at);
    if (callers.size() != 1) break;
    at = callers.front();
  }
  return code.address_at(offset);
}

class RaceCheck : public Check {
 public:
  RaceCheck(Target& target, CheckMemory& memory, RaceHistory& history, uint32_t catchpoint)
      : target_(target), device_(*target.launch().device), memory_(memory) {
    if (!memory.kept) memory.kept = set_up(history, catchpoint);
    launch_ = std::static_pointer_cast<RaceLaunch>(memory.kept);
    const rewrite::races::RaceChecks& checks = *launch_->own.checks;
    for (const rewrite::races::RaceSite& site : checks.sites) {
      if (site.races) sites.push_back({site.offset, site.races});
    }
    hooks = checks.hooks;
    unchecked = checks.unchecked;
  }

  void prepare() override { launch_->table->update(launch_->own, memory_); }

  bool confirms(size_t site, ThreadId thread, expression::Spaces& /*spaces*/) override {
    const uint64_t slot = thread.block % (uint64_t{1} << memory_.words[Word::kSlotBits]);
    const uint64_t index = slot * target_.launch().shape.block.volume() + thread.thread;
    device_.read(memory_.words[Word::kReports] + sizeof(rewrite::races::Header) + index * sizeof report_,
                 writable_bytes_of(report_));
    // Another report may have taken its place, and that one's thread has stopped too.
    if (report_.block != thread.block + 1 || report_.site != site) return false;
    const RacingLaunch* earlier = earlier_launch();
    return earlier == &launch_->own || (earlier != nullptr && launch_->own.may_race_with(*earlier));
  }

  Finding describe(size_t site, ThreadId thread, expression::Spaces& spaces) override {
    const ThreadAccess access(target_, launch_->own.checks->sites[site].access.value(), thread, spaces);
    const RacingLaunch& launch = *earlier_launch();
    const rewrite::races::RaceSite& other = launch.checks->sites.at(report_.earlier.site());
    const ThreadId by{kind() == Report::Kind::kGlobal ? report_.earlier_key.serial - launch.first_serial : thread.block,
                      report_.earlier.thread()};
    const bool is_copy = kind() == Report::Kind::kCopyInFlight || kind() == Report::Kind::kCopyOfOtherThread;
    const std::string name = is_copy && other.access ? "copy" : access_name(other);
    Finding finding = access.finding(api::CatchKind::kRace);
    const auto [cause, advice] = explain(name, thread, by, launch);
    finding.message = fmt::format("Race: {} at {:#x}, {}.", access.text(), access.address, cause);
    finding.advice = advice;
    const symbols::Symbols& symbols = launch.module->symbols();
    const symbols::Scope scope = programs_scope(symbols, launch.sites[report_.earlier.site()]);
    api::Related earlier{"the earlier " + name, place_of(symbols, scope)};
    if (other.access) earlier.by = thread_of(launch.shape, by);
    finding.related = {std::move(earlier)};
    return finding;
  }

  std::optional<std::string> finish() override {
    rewrite::races::Header header;
    device_.read(memory_.words[Word::kReports], writable_bytes_of(header));
    if (header.ran_out_of_time != 0)
      return fmt::format("what warps did after synchronizing {} times", memory_.words[Word::kLastTime]);
    if (header.slot_was_shared != 0) return "some shared memory of blocks that ran far longer than others";
    return memory_.late() ? std::optional("races with accesses from before the catchpoint began") : std::nullopt;
  }

 private:
  Report::Kind kind() const { return static_cast<Report::Kind>(report_.kind); }

  const RacingLaunch* earlier_launch() const {
    const uint32_t block = report_.earlier_key.serial - static_cast<uint32_t>(memory_.words[Word::kSerials]);
    const bool own = kind() != Report::Kind::kGlobal || block < target_.launch().shape.grid.volume();
    return own ? &launch_->own : launch_->table->find(report_.earlier_key.serial);
  }

  std::pair<std::string, std::string> explain(const std::string& name, ThreadId thread, ThreadId by,
                                              const RacingLaunch& launch) const {
    const std::string earlier = (name == "atomic" ? "an " : "a ") + name;
    if (kind() == Report::Kind::kCopyInFlight) {
      return {
          fmt::format("while {} to it is in flight", earlier),
          name == "copy" ? "Commit the copy's group, and then wait for it." : "Wait for the copy's mbarrier first."};
    }
    if (kind() == Report::Kind::kCopyOfOtherThread) {
      return {"with no barrier since another thread waited for its copy to it",
              "Put a __syncthreads() after the wait."};
    }
    const auto after = [&](const char* whom) { return fmt::format("with no order after {} by {}", earlier, whom); };
    if (&launch != &launch_->own)
      return {after("a launch in another stream"), "Make one stream wait for an event of the other."};
    if (by.block != thread.block) {
      return {after("another block"),
              "Blocks need atomics, or a __threadfence() before the flag or counter that hands the data over."};
    }
    if (by.warp() != thread.warp()) return {after("another warp"), "A __syncthreads() between them would order them."};
    return {after("another lane of the warp"), "A __syncwarp() between them would order them."};
  }

  std::shared_ptr<RaceLaunch> set_up(RaceHistory& history, uint32_t catchpoint) {
    const device::Launch& launch = target_.launch();
    RacingLaunch own{.checks = history.checks_of(target_, memory_.first_word()),
                     .module = target_.shared_module(),
                     .shape = launch.shape,
                     .order = target_.order};
    for (const rewrite::races::RaceSite& site : own.checks->sites)
      own.sites.push_back(programs_address(target_, site.offset));
    allocate_records(own.checks->layout);
    if (memory_.late()) note_waiting_warps(*own.checks);
    const std::shared_ptr<RaceTable> table = history.table_for(target_, catchpoint);
    table->add(own, memory_);
    own.first_serial = static_cast<uint32_t>(memory_.words[Word::kSerials]);
    return std::make_shared<RaceLaunch>(RaceLaunch{std::move(own), table});
  }

  void allocate_records(rewrite::races::Layout layout) {
    const LaunchShape& shape = target_.launch().shape;
    const uint32_t slot_bits = slot_bits_for(target_.launch());
    const uint64_t generations = ((shape.grid.volume() - 1) >> slot_bits) + 1;
    const uint64_t time_bits = std::min<uint64_t>(rewrite::races::kMostTimeBits, 32 - std::bit_width(generations + 1));
    const uint64_t reports = ((shape.block.volume() << slot_bits) + 1) * sizeof(Report);
    const uint64_t slots = uint64_t{layout.slot_bytes} << slot_bits;
    memory_.words[Word::kReports] = memory_.allocate(reports + slots + shape.grid.volume() * layout.block_bytes);
    memory_.words[Word::kSlots] = memory_.words[Word::kReports] + reports;
    memory_.words[Word::kBlocks] = memory_.words[Word::kSlots] + slots;
    memory_.words[Word::kSlotBits] = slot_bits;
    memory_.words[Word::kTimeBits] = time_bits;
    memory_.words[Word::kLastTime] = (uint64_t{1} << time_bits) - 1;
  }

  /// They are past the hook of their barrier, and must begin the next phase with the other warps.
  void note_waiting_warps(const rewrite::races::RaceChecks& checks) {
    const state::Blocks& blocks = target_.stop().blocks;
    const auto waits = [&](const state::Thread& thread) {
      return thread.status != state::ThreadStatus::kExited &&
             std::ranges::binary_search(checks.barriers, target_.code().offset_of(thread.pc).value_or(1));
    };
    const rewrite::races::WarpClock waiting{.phase = rewrite::races::WarpClock::kAtBarrier};
    for (const uint64_t block : blocks.indexes()) {
      const std::span threads = blocks.threads(block);
      std::vector<rewrite::races::WarpClock> clocks(target_.launch().shape.warps_per_block());
      for (size_t thread = 0; thread < threads.size(); ++thread) {
        if (waits(threads[thread])) clocks[thread / kWarpSize] = waiting;
      }
      const device::Address record = memory_.words[Word::kBlocks] + block * checks.layout.block_bytes;
      device_.write(record + sizeof(rewrite::races::BlockClock), std::as_bytes(std::span(clocks)));
    }
  }

  Target& target_;
  device::Device& device_;
  CheckMemory& memory_;
  std::shared_ptr<RaceLaunch> launch_;
  Report report_;  ///< of the thread that was confirmed last
};

}  // namespace

std::unique_ptr<Check> make_race_check(Target& target, CheckMemory& memory, RaceHistory& history, uint32_t catchpoint) {
  return std::make_unique<RaceCheck>(target, memory, history, catchpoint);
}

}  // namespace warpstop::debugger
