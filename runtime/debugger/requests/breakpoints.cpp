#include <algorithm>

#include "runtime/debugger/breakpoints/breakpoint_traps.h"
#include "runtime/debugger/breakpoints/function_regex.h"
#include "runtime/debugger/catching/remedies.h"
#include "runtime/debugger/describe.h"
#include "runtime/debugger/printing/print_traps.h"
#include "runtime/debugger/requests/convenience.h"
#include "runtime/debugger/requests/requests.h"
#include "runtime/debugger/requests/source.h"
#include "runtime/debugger/requests/viewpoint.h"

namespace warpstop::debugger {
namespace {

using api::CatchKind;

void describe_catchpoint(const Catchpoint& catchpoint, api::Breakpoint& shown) {
  const bool watches = is_watch(catchpoint.kind);
  shown.type = watches ? api::BreakpointType::kWatchpoint : api::BreakpointType::kCatchpoint;
  shown.kind = catchpoint.kind;
  shown.pending = watches && !catchpoint.watched;
  shown.kernels = api::unless_empty(catchpoint.kernels);
  shown.expression = api::unless_empty(catchpoint.expression);
  if (!catchpoint.skipped.empty()) shown.skipped = catchpoint.skipped;
  if (!catchpoint.suppressed.empty()) shown.suppressed = catchpoint.suppressed;
  if (catchpoint.kind == CatchKind::kHang) shown.seconds = catchpoint.seconds;
  if (!catchpoint.watched) return;
  shown.space = catchpoint.watched->shared ? api::Space::kShared : api::Space::kGlobal;
  shown.address = {catchpoint.watched->range.start};
  shown.size = catchpoint.watched->range.size;
}

api::Breakpoint describe_breakpoint(Session& session, const Breakpoint& breakpoint) {
  constexpr size_t kMostSitesShown = 20;  // a line in a header can have thousands of copies
  api::Breakpoint shown{.number = breakpoint.number,
                        .location = breakpoint.location.text(),
                        .enabled = breakpoint.enabled,
                        .temporary = breakpoint.temporary,
                        .hits = breakpoint.hits,
                        .ignore = breakpoint.ignore,
                        .commands = breakpoint.commands};
  if (breakpoint.condition) shown.condition = breakpoint.condition->text();
  for (const auto& [id, sites] : breakpoint.sites) {
    const auto module = session.modules.loaded.find(id);
    for (size_t index = 0; index < sites.size() && module != session.modules.loaded.end(); ++index) {
      if (++shown.site_count <= kMostSitesShown)
        shown.sites.push_back(place_of(module->second->symbols(), sites[index].scope));
    }
  }
  shown.pending = shown.site_count == 0;
  if (breakpoint.catchpoint) describe_catchpoint(*breakpoint.catchpoint, shown);
  if (!breakpoint.catchpoint) shown.resolved = breakpoint.location;
  if (breakpoint.dprintf)
    std::tie(shown.type, shown.dprintf) = std::pair(api::BreakpointType::kDprintf, breakpoint.dprintf->asked);
  shown.only_hits = breakpoint.only_hits;
  if (!breakpoint.ever_bound)
    std::tie(shown.reason, shown.near) = std::tie(breakpoint.miss.reason, breakpoint.miss.near);
  return shown;
}

/// Throws an Error if it is already plain that the text is no condition for that breakpoint.
std::shared_ptr<const expression::Expression> read_condition(Session& session, const api::Text& text,
                                                             const Breakpoint& breakpoint) {
  if (!text) return nullptr;
  if (text->empty()) throw Error("A condition must follow \"if\".");
  auto condition = std::make_shared<const expression::Expression>(expression::Expression::parse(*text));
  if (!breakpoint.catchpoint) {
    if (session.stops.is_stopped()) check_condition(*condition, breakpoint.location, session.target(), session.history);
  } else if (breakpoint.catchpoint->kind == CatchKind::kHang) {
    throw Error("A hang belongs to no thread, so it can have no condition.");
  } else if (assigns(condition->root())) {
    throw Error("An assignment is not allowed here. To compare, use ==.");
  }
  return condition;
}

/// Throws an Error if it is already plain that the request is no dprintf for that location.
std::shared_ptr<const Dprintf> read_dprintf(Session& session, const api::SetBreakpoint& request,
                                            const Location& location) {
  if (!request.dprintf) return nullptr;
  if (request.catches || request.temporary) throw Error("A dprintf cannot be a catchpoint, or temporary.");
  auto dprintf = std::make_shared<const Dprintf>(Dprintf::parse(*request.dprintf));
  for (const auto& [number, other] : session.breakpoints.all()) {
    if (other.dprintf && dprintf->writes_npy() && other.dprintf->file == dprintf->file)
      throw Error("Dprintf {} writes that file, and a .npy file has room for only one dprintf.", number);
  }
  if (session.stops.is_stopped()) check_dprintf(*dprintf, location, session.target(), session.history);
  return dprintf;
}

/// What stands for a catchpoint's location in listings.
std::string label_of(const api::Catch& wanted) {
  if (is_watch(wanted.kind)) return fmt::format("{} {}", name_of(wanted.kind), wanted.expression);
  std::string label = "catch " + name_of(wanted.kind);
  if (wanted.kind == CatchKind::kHang) label += fmt::format(" {}", wanted.seconds);
  if (wanted.stored) label += " stored";
  if (!wanted.infinities) label += " only";
  if (!wanted.kernels.empty()) label += " in " + wanted.kernels;
  for (const std::string& pattern : wanted.more_kernels) label += " in " + pattern;
  for (const std::string& pattern : wanted.skipped) label += " not in " + pattern;
  return label;
}

Breakpoint make_catchpoint(Session& session, const api::Catch& wanted, const api::Scope& scope) {
  const auto is_catchpoint = [](const auto& entry) { return entry.second.catchpoint.has_value(); };
  if (std::ranges::count_if(session.breakpoints.all(), is_catchpoint) >= ptrdiff_t{Catchpoint::kMostAtOnce}) {
    throw Error("There can be at most {} catchpoints and watchpoints. One watchpoint can cover a range, as in a[0]@64.",
                Catchpoint::kMostAtOnce);
  }
  if (wanted.kind == CatchKind::kHang && !api::Catch::allows_seconds(wanted.seconds))
    throw Error("A hang cannot take {} s.", wanted.seconds);
  Catchpoint catchpoint{wanted};
  if (is_watch(wanted.kind)) {
    catchpoint.parsed = std::make_shared<const expression::Expression>(parse_expression(wanted.expression));
    if (Viewpoint view(session, scope); session.stops.is_stopped()) {
      catchpoint.watched =
          find_watched(*catchpoint.parsed, session.target(), session.history, view.thread(), view.frame());
    }
  }
  return {.location = {.name = label_of(wanted)},
          .ever_bound = !is_watch(wanted.kind) || catchpoint.watched,
          .miss = {"No kernel has had it in global or shared memory at its start."},
          .catchpoint = std::move(catchpoint)};
}

std::set<uint32_t> numbers_in(Session& session, const api::Numbers& ranges) {
  std::set<uint32_t> numbers;
  for (const auto& [first, last] : ranges.empty() ? api::Numbers{{0, UINT32_MAX}} : ranges) {
    if (!last) session.breakpoints.at(first);
    for (const auto& [number, breakpoint] : session.breakpoints.all()) {
      if (number >= first && number <= last.value_or(first)) numbers.insert(number);
    }
  }
  return numbers;
}

/// Whether a breakpoint was set with these words, or is bound at a place that they name.
bool is_at(Session& session, const Breakpoint& breakpoint, const Location& location) {
  for (const auto& [id, module] : session.modules.loaded) {
    const auto own = breakpoint.sites.find(id);
    if (own == breakpoint.sites.end()) continue;
    for (const symbols::Site& named : resolve(location, module->symbols()).sites) {
      const auto is_named = [&](const symbols::Site& site) { return site.scope.address == named.scope.address; };
      if (std::ranges::any_of(own->second, is_named)) return true;
    }
  }
  return breakpoint.location == location;
}

std::set<uint32_t> chosen_by(Session& session, const api::ChangeBreakpoints& request) {
  if (request.newest && session.breakpoints.last_number() == 0) throw Error("No breakpoints specified.");
  if (request.newest) return numbers_in(session, {{session.breakpoints.last_number()}});
  std::set<uint32_t> numbers = numbers_in(session, request.numbers);
  if (!request.at) return numbers;
  const Location location = in_full(session, *request.at);
  std::erase_if(numbers, [&](uint32_t number) { return !is_at(session, session.breakpoints.at(number), location); });
  if (numbers.empty()) throw api::Failure(api::ErrorKind::kNotFound, "No breakpoint at {}.", location.text());
  return numbers;
}

void add_suppressed(Breakpoint& breakpoint, const std::vector<Location>& places) {
  for (const Location& place : places) {
    if (!breakpoint.catchpoint) throw Error("Breakpoint {} is no catchpoint or watchpoint.", breakpoint.number);
    std::vector<Location>& known = breakpoint.catchpoint->suppressed;
    if (std::ranges::count(known, place) == 0) known.push_back(place);
  }
}

/// Either side of a race or of a mismatched sync can be the one that stops, so both must go for it to be gone.
std::vector<Location> places_to_suppress(Target& target, const Finding& finding) {
  std::vector<Location> places{location_of(place_of(target.symbols(), finding.scope))};
  if (!finding.related || (finding.kind != CatchKind::kRace && finding.kind != CatchKind::kSync)) return places;
  for (const api::Related& other : *finding.related) {
    const Location place = location_of(other.place);
    if (std::ranges::count(places, place) == 0) places.push_back(place);
  }
  return places;
}

/// Why `suppress` can do nothing about a catchpoint's hit; empty if it can.
std::string_view why_not_suppressible(Session& session, const BreakpointHit& hit) {
  if (hit.finding->kind == CatchKind::kHang)
    return "A hang has no one place. Use \"catch hang SECONDS not in KERNEL\".";
  if (hit.from_snapshot) return "That catchpoint belongs to the session that saved the snapshot.";
  if (hit.number == 0) return "Assertions are caught by default here. Give \"catch assert\", or \"catch assert off\".";
  return session.breakpoints.all().contains(hit.number) ? "" : "That catchpoint has been deleted.";
}

}  // namespace

api::Breakpoint serve(Session& session, const api::SetBreakpoint& request) {
  Breakpoint breakpoint = request.catches ? make_catchpoint(session, *request.catches, request.scope)
                                          : Breakpoint{.location = in_full(session, request.location)};
  breakpoint.number = request.number.value_or(0);
  breakpoint.temporary = request.temporary;
  breakpoint.dprintf = read_dprintf(session, request, breakpoint.location);
  breakpoint.only_hits = request.only_hits;
  if (request.only_hits && request.only_hits->every == 0) throw Error("Hits cannot be multiples of 0.");
  breakpoint.condition = read_condition(session, request.condition, breakpoint);
  const Breakpoint& added = session.breakpoints.add(std::move(breakpoint));
  set_own_convenience(session, "$bpnum", added.number);
  if (session.announces_numbers) session.reporter.publish(api::Numbered{added.number});
  return describe_breakpoint(session, added);
}

api::Breakpoint serve(Session& session, const api::SetCondition& request) {
  Breakpoint& breakpoint = session.breakpoints.at(request.number);
  breakpoint.condition = read_condition(session, request.condition, breakpoint);
  session.breakpoints.changed();
  return describe_breakpoint(session, breakpoint);
}

api::BreakpointList serve(Session& session, const api::ListBreakpoints& request) {
  api::BreakpointList list;
  for (const uint32_t number : numbers_in(session, request.numbers)) {
    list.breakpoints.push_back(describe_breakpoint(session, session.breakpoints.at(number)));
    if (request.watchpoints && list.breakpoints.back().type != api::BreakpointType::kWatchpoint)
      list.breakpoints.pop_back();
  }
  return list;
}

api::Words serve(Session& session, const api::FindFunctions& request) {
  const FunctionRegex regex(request.pattern);
  std::set<std::string> names;
  for (const auto& [id, module] : session.modules.loaded) {
    for (std::string& name : regex.functions_in(module->symbols())) names.insert(std::move(name));
  }
  return {{names.begin(), names.end()}};
}

api::ChangedBreakpoints serve(Session& session, const api::ChangeBreakpoints& request) {
  const std::set<uint32_t> numbers = chosen_by(session, request);
  for (const uint32_t number : numbers) {
    if (request.commands && !request.commands->empty() && session.breakpoints.at(number).dprintf)
      throw Error("Dprintf {} never stops, so it can have no commands.", number);
  }
  for (const uint32_t number : numbers) {
    Breakpoint& breakpoint = session.breakpoints.at(number);
    add_suppressed(breakpoint, request.suppress);
    breakpoint.enabled = request.enabled.value_or(breakpoint.enabled);
    breakpoint.ignore = request.ignore.value_or(breakpoint.ignore);
    breakpoint.commands = request.commands.value_or(breakpoint.commands);
    if (request.remove) session.breakpoints.all().erase(number);
  }
  session.breakpoints.changed();
  const auto first = request.ignore && !numbers.empty() ? std::optional(*numbers.begin()) : std::nullopt;
  return {{numbers.begin(), numbers.end()}, first, request.ignore, request.commands};
}

api::Numbered serve(Session& session, const api::LastNumber& request) {
  session.announces_numbers |= request.announce;
  return {session.breakpoints.last_number()};
}

api::Remedied serve(Session& session, const api::Remedy& request) {
  Target& target = session.target();
  const StopReport& report = session.stops.stopped().stop.value();
  const uint64_t threads = request.address ? redirect_caught(target, report, session.catch_state,
                                                             parse_expression(*request.address), session.history)
                                           : skip_caught(target, report, session.catch_state);
  target.unremedied.clear();
  return {threads};
}

api::Suppressed serve(Session& session, const api::Suppress&) {
  api::Suppressed done;
  std::string_view why_not = "No catchpoint or watchpoint has caused this stop.";
  for (const BreakpointHit& hit : session.stops.stopped().stop.value().hits) {
    if (!hit.finding) continue;
    why_not = why_not_suppressible(session, hit);
    if (!why_not.empty()) continue;
    done.suppressions.push_back({hit.number, hit.finding->kind, places_to_suppress(session.target(), *hit.finding)});
    add_suppressed(session.breakpoints.at(hit.number), done.suppressions.back().places);
  }
  if (done.suppressions.empty()) throw Error("{}", why_not);
  session.breakpoints.changed();
  return done;
}

}  // namespace warpstop::debugger
