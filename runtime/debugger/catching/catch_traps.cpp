#include "runtime/debugger/catching/catch_traps.h"

#include <algorithm>

#include "runtime/debugger/breakpoints/location.h"
#include "runtime/debugger/catching/own_frame.h"
#include "runtime/debugger/catching/waits.h"
#include "runtime/debugger/describe.h"
#include "runtime/expression/format.h"
#include "support/text.h"

namespace warpstop::debugger {
namespace {

/// Spares the host the threads that fail a catchpoint's own condition, where the GPU can test it.
std::optional<rewrite::Condition> narrowed(const rewrite::GuardedSite& site, const expression::Expression& condition,
                                           Target& target, const expression::History& history) {
  using rewrite::Condition;
  const cubin::CodeAddress address = target.code().address_at(site.offset);
  try {
    const std::vector<symbols::SourceFrame> frames = target.symbols().frames_at(address);
    const auto own = std::ranges::find_if_not(frames, is_cudas_own);
    if (own == frames.end() && target.symbols().level() != symbols::DebugLevel::kNone) return site.condition;
    const symbols::Scope scope{address, static_cast<unsigned>(own == frames.end() ? 0 : own - frames.begin())};
    Condition test = expression::lower(condition, target.symbols(), *target.launch().module, target.launch().kernel,
                                       scope, &history);
    if (!site.condition) return test;
    const Condition::Type type = test.type;
    test = Condition::of(Condition::Operation::kSelect, type, *site.condition, std::move(test),
                         Condition::constant(type, 0));
    return rewrite::why_not_compilable(test) ? site.condition : test;
  } catch (const Error&) {
    return site.condition;
  }
}

api::BreakpointChanged unchecked_event(uint32_t number, std::vector<api::UncheckedPart> parts) {
  std::string list;
  for (const auto& [what, where] : parts) list += fmt::format("{}{} ({})", list.empty() ? "" : "; ", what, where);
  const std::string checker = number == 0 ? "catch assert" : fmt::format("catchpoint {}", number);
  return {api::BreakpointChange::kUnchecked, number, fmt::format("Unchecked by {}: {}.", checker, list),
          std::move(parts)};
}

std::vector<api::UncheckedPart> parts_of(const Check::Unchecked& unchecked, Target& target) {
  std::vector<api::UncheckedPart> parts;
  for (const auto& [what, offsets] : unchecked) {
    const std::string first = shown_address(target.symbols(), target.code().address_at(offsets.front()));
    parts.push_back(
        {std::string(what), fmt::format("{}, {} {}", offsets.size(), offsets.size() == 1 ? "at" : "from", first)});
  }
  return parts;
}

/// The thread that others may be waiting for: the first that was executing, or else the first of all.
std::optional<ThreadId> likely_culprit(Target& target) {
  const state::Blocks& blocks = target.stop().blocks;
  for (const uint64_t index : blocks.indexes()) {
    const std::vector<state::Thread>& threads = blocks.threads(index);
    for (ThreadId id{index, 0}; id.thread < threads.size(); ++id.thread) {
      const bool running = (blocks.warps(index)[id.warp()].running >> id.lane() & 1) != 0;
      if (running && threads[id.thread].status == state::ThreadStatus::kReady) return id;
    }
  }
  return target.nearest_live_thread();
}

void locate_finding(Finding& finding, Target& target, ThreadId thread) {
  try {
    const auto [level, frame] = finding.at_call ? calling_frame(target, thread) : programs_frame(target, thread);
    finding.frame = level;
    finding.scope = frame.scope;
  } catch (const Error&) {  // damaged debug information must not hide the stop
    finding.scope = {target.stop().find_thread(thread)->pc};
  }
}

}  // namespace

bool Breakpoint::catches_in(std::string_view kernel) const {
  if (!enabled || !catchpoint) return false;
  if (const auto& watched = catchpoint->watched; watched && watched->shared) return watched->kernel == kernel;
  if (matches_any(catchpoint->skipped, kernel)) return false;
  if (catchpoint->kernels.empty())
    return catchpoint->more_kernels.empty() || matches_any(catchpoint->more_kernels, kernel);
  return matches_kernel(catchpoint->kernels, kernel) || matches_any(catchpoint->more_kernels, kernel);
}

RunClock::Clock::duration RunClock::elapsed() {
  if (!started_) started_ = Clock::now();
  return Clock::now() - *started_;
}

void RunClock::leave_out(Clock::duration waited) {
  if (started_) *started_ += waited;
}

DeviceMemory& CatchState::memory_of(const std::shared_ptr<device::Device>& device) {
  std::erase_if(devices_, [](const auto& known) { return !known.first->alive(); });
  if (const auto known = devices_.find(device); known != devices_.end()) return known->second;
  DeviceMemory added{.heap_watch = &heap_watch};
  // Kernels that use the heap run in the program's context, and others that use its blocks in the debugger's.
  for (const auto& [other, memory] : devices_) {
    if (device->has_program() && other->describe().ordinal == device->describe().ordinal) added.heap = memory.heap;
  }
  return devices_[device] = std::move(added);
}

/// The hits of one run, gathered by catchpoint.
class CatchTraps::Verdicts {
 public:
  Verdicts(Target& target, expression::History history)
      : target_(target),
        history_(std::move(history)),
        evaluator_(target.symbols(), target.stop(), *target.launch().device, *target.launch().module, &history_) {}

  void weigh(Catch& owner, size_t site, ThreadId thread, Breakpoint& breakpoint) {
    if (!owner.check->confirms(site, thread, evaluator_.spaces())) return;
    if (owner.suppressions && owner.suppressions->cover_thread(thread)) return;
    std::string error;
    try {
      if (owner.condition && !holds(owner, thread)) return;
    } catch (const Error& failure) {
      error = failure.what();
    }
    // A copy makes two accesses.
    const auto known = stops_.find(owner.number);
    if (known != stops_.end() && known->second.caught.back() == thread) return;
    if (!breakpoint.count_hit(!error.empty())) return;
    BreakpointHit& stop = stops_[owner.number];
    stop.caught.push_back(thread);
    count_sighting(owner, site, thread, stop.sightings);
    if (++stop.threads > 1 && (error.empty() || !stop.error.empty())) return;
    stop.number = owner.number;
    stop.temporary = breakpoint.temporary;
    stop.commands = breakpoint.commands;
    stop.thread = thread;
    stop.error = std::move(error);
    stop.finding = stop.threads == 1 ? stop.sightings.front().finding : finding_in(owner, site, thread);
  }

  std::vector<BreakpointHit> take() {
    std::vector<BreakpointHit> all;
    all.reserve(stops_.size());
    for (auto& [number, stop] : stops_) all.push_back(std::move(stop));
    return all;
  }

 private:
  Finding finding_in(Catch& owner, size_t site, ThreadId thread) {
    Finding finding = owner.check->describe(site, thread, evaluator_.spaces());
    locate_finding(finding, target_, thread);
    return finding;
  }

  /// A site in one of CUDA's functions has a sighting for each call. Lanes at one site are taken to share theirs, which
  /// spares unwinding each.
  void count_sighting(Catch& owner, size_t site, ThreadId thread, std::vector<Sighting>& sightings) {
    const auto [of_warp, is_new] = sighting_of_warp_.try_emplace({owner.number, site, thread.block, thread.warp()});
    if (is_new) {
      Finding located;
      locate_finding(located, target_, thread);
      of_warp->second = sighting_at_.try_emplace({owner.number, site, located.scope}, sightings.size()).first->second;
    }
    if (of_warp->second == sightings.size()) sightings.push_back({thread, 0, finding_in(owner, site, thread)});
    ++sightings[of_warp->second].threads;
  }

  bool holds(Catch& owner, ThreadId thread) {
    owner.check->define_variables(history_);
    const expression::Value value =
        evaluator_.evaluate(*owner.condition, thread, programs_frame(target_, thread).second);
    if (!value.unavailable.empty()) throw Error("A value that it needs is unavailable: {}.", value.unavailable);
    if (!value.type->is_scalar()) throw Error("Its value is not a number.");
    return expression::number_in(value) != 0;
  }

  Target& target_;
  expression::History history_;  ///< a copy, for `$old` and `$new`
  expression::Evaluator evaluator_;
  std::map<uint32_t, BreakpointHit> stops_;
  // Indexes into a hit's sightings, by catchpoint and site, and then by place or by block and warp.
  std::map<std::tuple<uint32_t, size_t, symbols::Scope>, size_t> sighting_at_;
  std::map<std::tuple<uint32_t, size_t, uint64_t, uint32_t>, size_t> sighting_of_warp_;
};

CatchTraps::CatchTraps(Breakpoints& breakpoints, Target& target, expression::History& history, CatchState& catch_state,
                       bool asserts, const Tell& tell)
    : target_(target),
      history_(history),
      clock_(catch_state.clock_of(target)),
      records_(catch_state.records_of(target)) {
  std::erase_if(records_, [&](const auto& kept) {
    const auto owner = breakpoints.find(kept.first);
    return owner == breakpoints.end() || !owner->second.enabled || !kept.second->is_current();
  });
  for (auto& [number, breakpoint] : breakpoints) {
    if (!breakpoint.catches_in(target.launch().kernel)) continue;
    asserts &= breakpoint.catchpoint->kind != api::CatchKind::kAssert;
    if (!breakpoint.catchpoint->suppressed.empty()) suppressed_[number] = *breakpoint.catchpoint;
    add(breakpoint, catch_state, tell);
  }
  if (asserts) add({0, make_assert_check(target)}, tell);
  if (map_) follow_heap();
  catch_state.heap_watch.note_traps(target, map_.has_value());
}

void CatchTraps::add(Breakpoint& breakpoint, CatchState& catch_state, const Tell& tell) {
  Catchpoint& wanted = *breakpoint.catchpoint;
  const uint32_t number = breakpoint.number;
  switch (wanted.kind) {
    case api::CatchKind::kMemory:
      if (!map_) map_.emplace(target_, catch_state.memory_of(target_.launch().device));
      return add({number, make_memory_check(target_, *map_), breakpoint.condition}, tell);
    case api::CatchKind::kNan:
      if (wanted.stored) {
        StoreHabits& habits = catch_state.habits_of(number, target_);
        return add({number, make_stored_check(target_, wanted.infinities, habits), breakpoint.condition}, tell);
      }
      return add({number, make_nan_check(target_, wanted.infinities), breakpoint.condition}, tell);
    case api::CatchKind::kAssert: return add({number, make_assert_check(target_), breakpoint.condition}, tell);
    case api::CatchKind::kHang:
      if (!deadline_ || wanted.seconds < deadline_->seconds) deadline_ = {number, wanted.seconds};
      return;
    case api::CatchKind::kRace:
      return add(
          {number, make_race_check(target_, records_for(number), catch_state.races, number), breakpoint.condition},
          tell);

    case api::CatchKind::kUnwritten:
      return add(
          {number, make_unwritten_check(target_, records_for(number), catch_state.written), breakpoint.condition},
          tell);

    case api::CatchKind::kSync:
      return add({number, make_sync_check(target_, records_for(number)), breakpoint.condition}, tell);

    default: break;
  }
  if (!wanted.watched) {
    wanted.watched = find_watched_at_launch(*wanted.parsed, target_, history_);
    if (!wanted.watched) return;
    breakpoint.ever_bound = true;
    tell({api::BreakpointChange::kBound, number,
          fmt::format("Pending watchpoint {} ({}) is now bound.", number, printable(wanted.expression))});
  }
  add({number, make_watch_check(target_, wanted), condition_after_write(breakpoint)}, tell);
}

void CatchTraps::add(Catch added, const Tell& tell) {
  Check& check = *added.check;
  if (!check.unchecked.empty()) tell(unchecked_event(added.number, parts_of(check.unchecked, target_)));
  if (suppressed_.contains(added.number)) added.suppressions.emplace(target_, suppressed_.at(added.number));
  for (rewrite::GuardedSite& hook : check.hooks)
    add_trap(hook.offset, std::move(hook.condition), {Purpose::Kind::kHook});
  for (size_t index = 0; index < check.sites.size(); ++index) {
    rewrite::GuardedSite& site = check.sites[index];
    if (added.suppressions && added.suppressions->cover_site(site.offset)) {
      if (auto quiet = check.when_suppressed(index))
        add_trap(quiet->offset, std::move(quiet->condition), {Purpose::Kind::kCheck, catches_.size(), index});
      continue;
    }
    add_trap(site.offset,
             added.condition ? narrowed(site, *added.condition, target_, history_) : std::move(site.condition),
             {Purpose::Kind::kCheck, catches_.size(), index});
  }
  catches_.push_back(std::move(added));
}

void CatchTraps::add_trap(uint32_t offset, std::optional<rewrite::Condition> condition, Purpose purpose) {
  traps_.push_back({target_.code().address_at(offset), std::move(condition)});
  purposes_.push_back(purpose);
}

CheckMemory& CatchTraps::records_for(uint32_t number) {
  if (const auto kept = records_.find(number); kept != records_.end()) return *kept->second;
  uint32_t first = 0;
  const auto is_taken = [&](const auto& kept) { return kept.second->first_word() == first; };
  while (std::ranges::any_of(records_, is_taken)) first += CheckMemory::kWords;
  return *(records_[number] = std::make_shared<CheckMemory>(target_, first));
}

std::vector<uint64_t> CatchTraps::check_words() const {
  std::vector<uint64_t> words;
  for (const auto& [number, memory] : records_) {
    words.resize(std::max<size_t>(words.size(), memory->first_word() + CheckMemory::kWords));
    std::ranges::copy(memory->words, words.begin() + memory->first_word());
  }
  return words;
}

void CatchTraps::finish(const Tell& tell) {
  for (Catch& each : catches_) {
    const std::optional<std::string> missed = each.check->finish();
    if (missed) tell(unchecked_event(each.number, {{*missed, "in " + shown_name(target_.launch().kernel)}}));
  }
}

void CatchTraps::follow_heap() {
  const rewrite::KernelCode code = target_.code();
  for (rewrite::GuardedSite& call : rewrite::find_driver_calls(code, "malloc")) {
    add_trap(call.offset, std::move(call.condition), {Purpose::Kind::kMalloc});
    add_trap(call.offset + sass::kInstructionSize, {}, {Purpose::Kind::kMallocReturn});
  }
  for (rewrite::GuardedSite& call : rewrite::find_driver_calls(code, "free")) {
    add_trap(call.offset, std::move(call.condition), {Purpose::Kind::kFree});
  }
}

void CatchTraps::note_heap_call(const preempt::Hit& hit) {
  const Purpose::Kind kind = purposes_[hit.trap].kind;
  if (kind == Purpose::Kind::kCheck || kind == Purpose::Kind::kHook) return;
  const uint64_t value = register_pair(target_.stop(), hit.thread, sass::kFirstArgument);
  if (kind == Purpose::Kind::kMalloc) map_->malloc_called(hit.thread, value);
  if (kind == Purpose::Kind::kMallocReturn) map_->malloc_returned(hit.thread, value);
  if (kind == Purpose::Kind::kFree) map_->free_called(value);
}

void CatchTraps::prepare() {
  for (Catch& each : catches_) each.check->prepare();
  if (!map_) return;
  map_->refresh();
  map_->upload();
}

bool CatchTraps::take_revision() {
  return (map_ && map_->take_revision()) ||
         std::ranges::any_of(catches_, [](const Catch& each) { return each.check->outdated(); });
}

bool CatchTraps::overdue() {
  const RunClock::Clock::duration elapsed = clock_.elapsed();
  return deadline_ && elapsed >= std::chrono::duration<double>(deadline_->seconds);
}

std::optional<BreakpointHit> CatchTraps::judge_hang(Breakpoints& breakpoints) {
  if (!deadline_ || !overdue()) return std::nullopt;
  clock_.reset();
  const auto found = breakpoints.find(deadline_->number);
  const std::optional<ThreadId> thread = likely_culprit(target_);
  if (found == breakpoints.end() || !thread || !found->second.count_hit(false)) return std::nullopt;
  BreakpointHit hit{deadline_->number, found->second.temporary, 1, *thread, 0, "", found->second.commands};
  hit.finding =
      Finding{{api::CatchKind::kHang, fmt::format("The kernel has run for {} s without ending.", deadline_->seconds)}};
  hit.finding->at_call = is_waiting(target_, *thread);
  locate_finding(*hit.finding, target_, *thread);
  return hit;
}

std::vector<BreakpointHit> CatchTraps::judge(std::span<const preempt::Hit> hits, Breakpoints& breakpoints) {
  std::vector<preempt::Hit> own;
  std::ranges::copy_if(hits, std::back_inserter(own),
                       [&](const preempt::Hit& hit) { return hit.trap < purposes_.size(); });
  std::vector<BreakpointHit> stops;
  if (!own.empty()) {
    for (const preempt::Hit& hit : own) note_heap_call(hit);
    if (map_) map_->refresh();
    for (Catch& each : catches_) each.check->begin();
    Verdicts verdicts(target_, history_);
    Breakpoint unnumbered;
    for (const preempt::Hit& hit : own) {
      const Purpose& purpose = purposes_[hit.trap];
      if (purpose.kind != Purpose::Kind::kCheck) continue;
      Catch& owner = catches_[purpose.owner];
      const auto found = breakpoints.find(owner.number);  // it may have gone while the kernel ran
      if (owner.number != 0 && (found == breakpoints.end() || !found->second.enabled)) continue;
      verdicts.weigh(owner, purpose.site, hit.thread, owner.number == 0 ? unnumbered : found->second);
    }
    stops = verdicts.take();
  }
  if (auto hang = judge_hang(breakpoints)) stops.push_back(std::move(*hang));
  return stops;
}

}  // namespace warpstop::debugger
