#include "runtime/debugger/printing/print_traps.h"

#include <algorithm>

#include "runtime/debugger/describe.h"
#include "support/text.h"

namespace warpstop::debugger {
namespace {

expression::Names names_at_site(const symbols::Site& site, Target& target, const expression::History& history) {
  const device::Launch& launch = target.launch();
  return {&target.symbols(), launch.module.get(), launch.kernel, site.scope, site.scope.address, &history};
}

/// News names a line and not an instruction, so that it is told once for all copies of the line.
std::string line_of_site(const symbols::Site& site, Target& target) {
  const api::Place place = place_of(target.symbols(), site.scope);
  return printable(place.line ? fmt::format("{}:{}", place.file.value_or(""), *place.line) : place.pc);
}

api::BreakpointChanged slow_dprintf_news(uint32_t number, std::string_view part, std::string_view reason) {
  return {api::BreakpointChange::kOnHost, number,
          fmt::format("Dprintf {} stops the kernel for the host to evaluate {}, which is slower: {}.", number, part,
                      reason)};
}

/// Sites that have moved to one address must not print a thread twice.
std::vector<symbols::Site> places_of_dprintf(const Breakpoint& breakpoint, Target& target,
                                             const BreakpointTraps::Tell& tell) {
  std::vector<symbols::Site> places;
  for (const symbols::Site& site : breakpoint.sites.at(target.module().id())) {
    const std::optional<symbols::Site> here = place_site(breakpoint, site, target, tell);
    if (!here) continue;
    const auto same = std::ranges::find(places, here->scope.address, [](auto& each) { return each.scope.address; });
    if (same == places.end()) {
      places.push_back(*here);
    } else if (same->guard != here->guard) {
      same->guard.reset();
    }
  }
  return places;
}

/// False if the condition has no meaning at the site.
bool bind_print_test(PrintSite& site, Target& target, const expression::History& history,
                     const BreakpointTraps::Tell& tell) {
  try {
    if (site.condition) site.test = lower_at(*site.condition, site.place.scope, target, history);
  } catch (const expression::NotCompilable& reason) {
    site.tests_on_host = true;
    tell(slow_dprintf_news(site.number, "its condition", reason.what()));
  } catch (const Error& error) {
    const std::string_view reason = error.what();
    tell({api::BreakpointChange::kBound, site.number,
          fmt::format("Dprintf {} prints nothing at {}, where its condition has no meaning: {}", site.number,
                      shown_address(target.symbols(), site.place.scope.address), reason.substr(0, reason.find('\n')))});
    return false;
  }
  if (site.place.guard) site.test = guarded(*site.place.guard, std::move(site.test));
  return true;
}

void bind_print_values(PrintSite& site, Target& target, const expression::History& history,
                       const BreakpointTraps::Tell& tell) {
  const Dprintf& dprintf = *site.dprintf;
  for (size_t index = 0; index < dprintf.expressions.size(); ++index) {
    const PrintedValue& value = site.values.emplace_back(names_at_site(site.place, target, history),
                                                         dprintf.expressions[index], dprintf.format.conversions[index]);
    const std::string text = printable(dprintf.expressions[index].text());
    site.words += value.words();
    if (!value.why_on_host().empty()) tell(slow_dprintf_news(site.number, text, value.why_on_host()));
    if (value.why_missing().empty()) continue;
    tell({api::BreakpointChange::kBound, site.number,
          fmt::format("Dprintf {} cannot show {} at {}: {}{}", site.number, text, line_of_site(site.place, target),
                      value.why_missing(), value.why_missing().ends_with('?') ? "" : ".")});
  }
}

}  // namespace

PrintTraps::PrintTraps(const Breakpoints& breakpoints, Target& target, const expression::History& history,
                       const BreakpointTraps& others, const BreakpointTraps::Tell& tell)
    : layout_{.first_word = static_cast<uint32_t>(others.catches().check_words().size())} {
  for (const auto& [number, breakpoint] : breakpoints) {
    if (!prints_in(breakpoint, target)) continue;
    for (const symbols::Site& place : places_of_dprintf(breakpoint, target, tell)) {
      PrintSite site{number, breakpoint.dprintf, breakpoint.condition, place};
      if (!bind_print_test(site, target, history, tell)) continue;
      bind_print_values(site, target, history, tell);
      layout_.width = std::max(layout_.width, 1 + site.words);
      sites_.push_back(std::move(site));
    }
  }
  for (uint32_t index = 0; index < sites_.size(); ++index) add_trap(index, target, others, tell);
}

void PrintTraps::add_trap(uint32_t index, Target& target, const BreakpointTraps& others,
                          const BreakpointTraps::Tell& tell) {
  PrintSite& site = sites_[index];
  const bool defers =
      site.tests_on_host || std::ranges::any_of(site.values, [](auto& value) { return !value.why_on_host().empty(); });
  std::vector<rewrite::Condition> terms;
  for (const PrintedValue& value : site.values) {
    if (!defers) terms.insert(terms.end(), value.terms().begin(), value.terms().end());
  }
  rewrite::Trap trap{site.place.scope.address,
                     rewrite::print_record(layout_, target.launch().shape.block, index, site.test, terms, defers)};
  // One place is kept for a trap with no condition, and one for a step.
  const auto count_here = [&](const auto& traps) {
    return std::ranges::count(traps, trap.address, &rewrite::Trap::address);
  };
  const bool crowded = count_here(others.traps()) + count_here(traps_) + 2 >= rewrite::Trap::kMostAtOneAddress;
  if (crowded || !rewrite::has_registers_for(target.code(), *trap.condition)) {
    trap.condition.reset();
    site.tests_on_host = true;
    tell(slow_dprintf_news(site.number, "all of it",
                           crowded ? "too many conditions are at one instruction" : "it needs too many registers"));
  }
  site.trap = (trap.condition ? traps_.end() : std::ranges::find(traps_, trap)) - traps_.begin();
  if (site.trap == traps_.size()) traps_.push_back(std::move(trap));
}

bool prints_in(const Breakpoint& breakpoint, Target& target) {
  const auto sites = breakpoint.sites.find(target.module().id());
  const auto is_reached = [&](const symbols::Site& site) {
    return target.execution().nearest_trap_address(site.scope.address).has_value();
  };
  return breakpoint.dprintf && breakpoint.enabled && sites != breakpoint.sites.end() &&
         std::ranges::any_of(sites->second, is_reached);
}

void check_dprintf(const Dprintf& dprintf, const Location& location, Target& target,
                   const expression::History& history) {
  const std::vector<symbols::Site> sites = resolve(location, target.symbols()).sites;
  // What a name means in another kernel's code shows when that kernel is launched.
  const auto is_here = [&](const symbols::Site& site) { return target.execution().can_trap_at(site.scope.address); };
  if (sites.empty() || !std::ranges::all_of(sites, is_here)) return;
  for (size_t index = 0; index < dprintf.expressions.size(); ++index) {
    const auto error_at = [&](const symbols::Site& site) {
      return PrintedValue(names_at_site(site, target, history), dprintf.expressions[index],
                          dprintf.format.conversions[index])
          .error();
    };
    if (std::ranges::none_of(sites, &std::string::empty, error_at)) throw Error("{}", error_at(sites.front()));
  }
}

}  // namespace warpstop::debugger
