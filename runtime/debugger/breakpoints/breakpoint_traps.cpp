#include "runtime/debugger/breakpoints/breakpoint_traps.h"

#include <algorithm>

#include "runtime/debugger/describe.h"
#include "support/text.h"

namespace warpstop::debugger {
namespace {

using rewrite::Condition;

api::BreakpointChanged on_host_news(uint32_t number, std::string_view reason) {
  return {api::BreakpointChange::kOnHost, number,
          fmt::format("The condition of breakpoint {} is tested on the host, which is slower: {}.", number, reason)};
}

/// As gdb does, this leaves out the sites where a condition has no meaning: a line of a lambda also has code where the
/// lambda captures, and its parameters are unknown there. If that is so of every site all stay, to show the error.
std::vector<symbols::Site> meaningful_sites(const Breakpoint& breakpoint, const std::vector<symbols::Site>& sites,
                                            Target& target, const expression::History& history,
                                            const BreakpointTraps::Tell& tell) {
  if (!breakpoint.condition || sites.size() < 2) return sites;
  std::vector<symbols::Site> kept;
  std::vector<std::string> messages;
  for (const symbols::Site& site : sites) {
    try {
      lower_at(*breakpoint.condition, site.scope, target, history);
      kept.push_back(site);
    } catch (const expression::NotCompilable&) {
      kept.push_back(site);
    } catch (const Error& error) {
      const std::string_view reason = error.what();
      messages.push_back(fmt::format("Breakpoint {} does not stop at {}, where its condition has no meaning: {}",
                                     breakpoint.number, shown_address(target.symbols(), site.scope.address),
                                     reason.substr(0, reason.find('\n'))));
    }
  }
  if (kept.empty()) return sites;
  for (const std::string& message : messages) tell({api::BreakpointChange::kBound, breakpoint.number, message});
  return kept;
}

}  // namespace

Condition guarded(const symbols::Guard& guard, std::optional<Condition> condition) {
  Condition taken = condition ? std::move(*condition) : Condition::constant(Condition::Type::kS32, 1);
  Condition skipped = Condition::constant(taken.type, 0);
  if (guard.negated) std::swap(taken, skipped);
  const Condition::Type type = taken.type;
  return Condition::of(Condition::Operation::kSelect, type,
                       Condition::leaf(Condition::Operation::kPredicate, guard.predicate), std::move(taken),
                       std::move(skipped));
}

Condition lower_at(const expression::Expression& condition, symbols::Scope scope, Target& target,
                   const expression::History& history) {
  const device::Launch& launch = target.launch();
  return expression::lower(condition, target.symbols(), *launch.module, launch.kernel, scope, &history);
}

bool passes_guard(const symbols::Site& site, ThreadId thread, Target& target) {
  if (!site.guard) return true;
  const state::Thread* saved = target.stop().find_thread(thread);
  ensure(saved != nullptr, "a thread that hit a trap is not saved");
  return ((saved->predicates >> site.guard->predicate & 1) != 0) != site.guard->negated;
}

BreakpointTraps::BreakpointTraps(Breakpoints& breakpoints, Target& target, expression::History& history,
                                 CatchState& catch_state, bool asserts, const Tell& tell)
    : target_(target),
      history_(history),
      catches_(std::make_unique<CatchTraps>(breakpoints, target, history, catch_state, asserts, tell)),
      traps_(catches_->take_traps()),
      uses_(traps_.size()) {
  for (const auto& [number, breakpoint] : breakpoints) {
    const auto sites = breakpoint.sites.find(target.module().id());
    if (!breakpoint.enabled || breakpoint.dprintf || sites == breakpoint.sites.end()) continue;
    std::vector<symbols::Site> placed;
    for (const symbols::Site& site : sites->second) {
      if (const auto here = place_site(breakpoint, site, target, tell)) placed.push_back(*here);
    }
    for (const symbols::Site& site : meaningful_sites(breakpoint, placed, target, history, tell)) {
      add({number, site, breakpoint.condition}, tell);
    }
  }
}

std::optional<symbols::Site> place_site(const Breakpoint& breakpoint, const symbols::Site& site, Target& target,
                                        const BreakpointTraps::Tell& tell) {
  const std::optional<cubin::CodeAddress> address = target.execution().nearest_trap_address(site.scope.address);
  if (!address) return std::nullopt;
  const symbols::Symbols& symbols = target.symbols();
  if (site.several_trips) {
    tell({api::BreakpointChange::kBound, breakpoint.number,
          fmt::format("Breakpoint {} is in an unrolled loop at {}, where one hit may stand for several trips.",
                      breakpoint.number, shown_address(symbols, *address))});
  }
  if (*address == site.scope.address) return site;
  tell({api::BreakpointChange::kMoved, breakpoint.number,
        fmt::format("Breakpoint {} moved from {} to {}: the code in between must run as one piece.", breakpoint.number,
                    shown_address(symbols, site.scope.address), shown_address(symbols, *address))});
  // It keeps its distance from the real function. The guard's predicate may not be set yet, so it goes.
  const size_t depth = symbols.frames_at(site.scope.address).size() - site.scope.inline_level;
  const size_t frames = symbols.frames_at(*address).size();
  return symbols::Site{{*address, static_cast<unsigned>(frames - std::min(depth, frames))}};
}

rewrite::Trap BreakpointTraps::compile(Use& use, const Tell& tell) const {
  rewrite::Trap trap{use.site.scope.address};
  try {
    if (use.condition) trap.condition = lower_at(*use.condition, use.site.scope, target_, history_);
    if (use.site.guard) trap.condition = guarded(*use.site.guard, std::move(trap.condition));
  } catch (const expression::NotCompilable& reason) {
    use.on_host = true;
    tell(on_host_news(use.number, reason.what()));
  } catch (const Error&) {
    use.on_host = true;  // the first thread to get there stops, and shows the error
  }
  return trap;
}

void BreakpointTraps::add(Use use, const Tell& tell) {
  rewrite::Trap trap = compile(use, tell);
  // One place is kept for a trap with no condition, and one for a step.
  const auto here = std::ranges::count(traps_, trap.address, &rewrite::Trap::address);
  if (trap.condition && here + 2 >= rewrite::Trap::kMostAtOneAddress && std::ranges::count(traps_, trap) == 0) {
    trap.condition.reset();
    use.on_host = true;
    tell(on_host_news(use.number, "too many conditions are at one instruction"));
  }
  const auto index = static_cast<size_t>(std::ranges::find(traps_, trap) - traps_.begin());
  if (index == traps_.size()) {
    traps_.push_back(std::move(trap));
    uses_.emplace_back();
  }
  uses_[index].push_back(std::move(use));
}

bool BreakpointTraps::holds(const Use& use, const preempt::Hit& hit, expression::Evaluator& evaluator) const {
  if (!use.on_host && !hit.undecided) return true;
  if (!passes_guard(use.site, hit.thread, target_)) return false;
  return !use.condition || evaluator.holds(*use.condition, hit.thread, use.site.scope);
}

std::vector<BreakpointHit> BreakpointTraps::judge(std::span<const preempt::Hit> hits, Breakpoints& breakpoints) const {
  std::vector<BreakpointHit> all = catches_->judge(hits, breakpoints);
  std::ranges::move(judge_sites(hits, breakpoints), std::back_inserter(all));
  std::ranges::sort(all, {}, &BreakpointHit::number);
  return all;
}

std::vector<BreakpointHit> BreakpointTraps::judge_sites(std::span<const preempt::Hit> hits,
                                                        Breakpoints& breakpoints) const {
  if (hits.empty() || traps_.empty()) return {};
  const device::Launch& launch = target_.launch();
  expression::Evaluator evaluator(target_.symbols(), target_.stop(), *launch.device, *launch.module, &history_);
  std::map<uint32_t, BreakpointHit> stops;
  std::map<uint32_t, ThreadId> last_counted;  // sites that moved to one address must not count a thread twice

  const auto count = [&](const Use& use, const preempt::Hit& hit, Breakpoint& breakpoint) {
    std::string error;
    try {
      if (!holds(use, hit, evaluator)) return;
    } catch (const Error& failure) {
      error = failure.what();
    }
    const auto [last, is_first] = last_counted.try_emplace(use.number, hit.thread);
    if (!is_first && std::exchange(last->second, hit.thread) == hit.thread) return;
    if (!breakpoint.count_hit(!error.empty())) return;
    BreakpointHit& stop = stops[use.number];
    if (stop.threads++ == 0) {
      stop.number = use.number;
      stop.temporary = breakpoint.temporary;
      stop.commands = breakpoint.commands;
    }
    // The thread to show: the first with an error, else the focus, else the first.
    if (stop.error.empty() && (stop.threads == 1 || !error.empty() || hit.thread == target_.focus())) {
      stop.thread = hit.thread;
      stop.frame = use.site.scope.inline_level;
      stop.error = std::move(error);
    }
  };
  for (const preempt::Hit& hit : hits) {
    if (hit.trap >= uses_.size()) continue;
    for (const Use& use : uses_[hit.trap]) {
      const auto breakpoint = breakpoints.find(use.number);  // it may have gone while the kernel ran
      if (breakpoint != breakpoints.end() && breakpoint->second.enabled) count(use, hit, breakpoint->second);
    }
  }
  std::vector<BreakpointHit> result;
  result.reserve(stops.size());
  for (auto& [number, stop] : stops) result.push_back(std::move(stop));
  return result;
}

void check_condition(const expression::Expression& condition, const Location& location, Target& target,
                     const expression::History& history) {
  std::optional<Error> first_error;
  for (const symbols::Site& site : resolve(location, target.symbols()).sites) {
    // What a name means in another kernel's code shows when that kernel is launched.
    if (!target.execution().can_trap_at(site.scope.address)) return;
    try {
      lower_at(condition, site.scope, target, history);
      return;
    } catch (const expression::NotCompilable&) {
      return;
    } catch (const Error& error) {
      if (!first_error) first_error = error;
    }
  }
  if (first_error) throw Error(*first_error);
}

}  // namespace warpstop::debugger
