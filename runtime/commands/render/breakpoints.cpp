#include "runtime/commands/render/render.h"
#include "support/text.h"
#include "support/words.h"

namespace warpstop::commands {
namespace {

std::string site_address(const api::Place& site) { return styled(Style::kAddress, function_text(site.pc)); }

/// Empty unless it is a bound watchpoint.
std::string watched_address(const api::Breakpoint& watchpoint) {
  if (!watchpoint.address) return "";
  return (watchpoint.space == api::Space::kShared ? "@shared " : "") +
         styled(Style::kAddress, fmt::format("{:#x}", watchpoint.address->value));
}

std::string new_catchpoint_text(const api::Breakpoint& added, api::CatchKind kind) {
  if (!is_watch(kind)) {
    return fmt::format("Catchpoint {} ({}).\n{}", added.number, added.location.substr(std::size("catch")),
                       kind != api::CatchKind::kMemory
                           ? ""
                           : "A caching allocator other than PyTorch's or CuPy's hides overruns within its pool.\n");
  }
  const std::string title = catch_title(added.number, kind), expression = printable(added.expression.value_or(""));
  if (added.pending) return fmt::format("{} ({}) pending.\n", title, expression);
  return fmt::format("{}: {} ({} at {}{})\n", title, expression, counted(added.size.value_or(0), "byte"),
                     watched_address(added), added.space == api::Space::kShared ? ", in every block" : "");
}

std::string suppressed_text(std::vector<api::Location> places) {
  std::vector<std::string> texts;
  for (api::Location& place : places) {
    if (place.kind == api::LocationKind::kLine) place.name.erase(0, place.name.rfind('/') + 1);
    texts.push_back(place.text());
  }
  return "passes over " + comma_list(texts);
}

std::string dprintf_text(const api::Dprintf& dprintf) {
  std::string text = fmt::format("printf \"{}\"", dprintf.format);
  for (const std::string& expression : dprintf.expressions) text += ", " + expression;
  return printable(dprintf.output ? fmt::format("{} > {}", text, *dprintf.output) : text);
}

std::string only_hits_text(const api::HitCounts& hits) {
  return fmt::format("only hits from {} {}{}", hits.first, hits.last ? fmt::format("to {}", *hits.last) : "on",
                     hits.every > 1 ? fmt::format(" that are multiples of {}", hits.every) : "");
}

void add_breakpoint_rows(Rows& rows, const api::Breakpoint& breakpoint) {
  const auto note = [&](const std::string& text) { rows.push_back({"", text}); };
  const std::vector<api::Place>& sites = breakpoint.sites;
  const bool single = sites.size() == 1;
  rows.push_back({std::to_string(breakpoint.number), breakpoint.temporary ? "del" : "keep",
                  breakpoint.enabled ? "y" : "n",
                  single               ? site_address(sites[0])
                  : breakpoint.pending ? "<PENDING>"
                  : sites.empty()      ? watched_address(breakpoint)
                                       : "<MULTIPLE>",
                  single ? "in " + place_text(sites[0]) : breakpoint.location});
  if (breakpoint.condition)
    note((breakpoint.dprintf ? "print only if " : "stop only if ") + printable(*breakpoint.condition));
  if (breakpoint.only_hits) note(only_hits_text(*breakpoint.only_hits));
  if (breakpoint.suppressed) note(suppressed_text(*breakpoint.suppressed));
  if (breakpoint.hits != 0) note("breakpoint already hit " + counted(breakpoint.hits, "time"));
  if (breakpoint.ignore != 0) note("ignore next " + counted(breakpoint.ignore, "hit"));
  if (breakpoint.dprintf) note("  " + dprintf_text(*breakpoint.dprintf));
  for (const std::string& line : breakpoint.commands) note("  " + printable(line));
  for (size_t i = 0; i < sites.size() && !single; ++i) {
    rows.push_back(
        {fmt::format("{}.{}", breakpoint.number, i + 1), "", "", site_address(sites[i]), "in " + place_text(sites[i])});
  }
  if (const size_t more = breakpoint.site_count - sites.size()) note(fmt::format("and {} more", more));
}

}  // namespace

std::string catch_title(uint32_t number, api::CatchKind kind) {
  const std::string numbered = number == 0 ? "" : fmt::format(" {}", number);
  if (kind == api::CatchKind::kWatch) return "Watchpoint" + numbered;
  if (kind == api::CatchKind::kRwatch) return "Read watchpoint" + numbered;
  if (kind == api::CatchKind::kAwatch) return "Access watchpoint" + numbered;
  return fmt::format("Catchpoint{} ({})", numbered, name_of(kind));
}

std::string text_of(const api::SetBreakpoint&, const api::Breakpoint& added) {
  if (added.kind) return new_catchpoint_text(added, *added.kind);
  const char* kind = added.dprintf ? "Dprintf" : added.temporary ? "Temporary breakpoint" : "Breakpoint";
  const std::string title = fmt::format("{} {}", kind, added.number);
  if (added.sites.empty()) {
    return fmt::format("{} ({}) pending.{}\n", title, added.location,
                       api::miss_text(added.reason.value_or(""), added.near.value_or(std::vector<std::string>())));
  }
  const std::string line = line_text(added.sites[0]);
  return fmt::format("{} at {}{}.{}\n", title, site_address(added.sites[0]), line.empty() ? "" : ": " + line,
                     added.site_count == 1 ? "" : fmt::format(" ({} locations)", added.site_count));
}

std::string text_of(const api::SetCondition&, const api::Breakpoint& breakpoint) {
  return breakpoint.condition ? "" : fmt::format("Breakpoint {} now unconditional.\n", breakpoint.number);
}

std::string text_of(const api::ChangeBreakpoints& request, const api::ChangedBreakpoints& changed) {
  std::string numbers;
  for (const uint32_t number : changed.numbers) numbers += fmt::format(" {}", number);
  if (request.at) return fmt::format("Deleted breakpoint{}{}\n", changed.numbers.size() == 1 ? "" : "s", numbers);
  if (!changed.ignore) return "";
  if (changed.ignore == 0) return fmt::format("Will stop next time breakpoint{} is reached.\n", numbers);
  return fmt::format("Will ignore next {} of breakpoint{}.\n", counted(*changed.ignore, "crossing"), numbers);
}

std::string text_of(const api::ListBreakpoints& request, const api::BreakpointList& list) {
  if (list.breakpoints.empty()) return request.watchpoints ? "No watchpoints.\n" : "No breakpoints.\n";
  Rows rows{{"Num", "Disp", "Enb", "Address", "What"}};
  for (const api::Breakpoint& each : list.breakpoints) add_breakpoint_rows(rows, each);
  return columns(rows);
}

std::string text_of(const api::Suppressed& suppressed) {
  std::string text;
  for (const api::Suppression& each : suppressed.suppressions) {
    text += fmt::format("{} now {}.{}\n", catch_title(each.number, each.kind), suppressed_text(each.places),
                        each.kind == api::CatchKind::kMemory ? " Bad accesses there will be made." : "");
  }
  return text;
}

std::string text_of(const api::Remedy& request, const api::Remedied& remedied) {
  return fmt::format("{} in {}.\n", request.address ? "Redirected" : "Skipped", counted(remedied.threads, "thread"));
}

}  // namespace warpstop::commands
