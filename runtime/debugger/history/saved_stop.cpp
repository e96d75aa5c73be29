#include "runtime/debugger/history/saved_stop.h"

#include <algorithm>

#include "support/text.h"

namespace warpstop::debugger {
namespace {

snapshot::RelatedPlace to_saved(const api::Related& other) {
  const api::Place& place = other.place;
  const api::Thread by = other.by.value_or(api::Thread());
  return {other.role,
          place.pc,
          place.function,
          place.file.value_or(""),
          place.path.value_or(""),
          place.line.value_or(0),
          other.by.has_value(),
          by.block,
          by.thread};
}

api::Related from_saved(const snapshot::RelatedPlace& saved) {
  api::Related other{saved.role,
                     {saved.pc, saved.function, api::unless_empty(saved.file), api::unless_empty(saved.path)}};
  if (saved.line != 0) other.place.line = saved.line;
  if (saved.has_thread) other.by = {saved.block, saved.thread};
  return other;
}

void save_finding(const Finding& finding, snapshot::Hit& saved) {
  saved.kind = name_of(finding.kind);
  saved.message = finding.message;
  saved.advice = finding.advice.value_or("");
  saved.finding_frame = finding.frame;
  saved.section = finding.scope.address.section;
  saved.offset = finding.scope.address.offset;
  saved.inline_level = finding.scope.inline_level;
  saved.access = finding.access.value_or("");
  saved.space = finding.space.value_or("");
  saved.address = finding.address.value_or(api::Hex()).value;
  saved.size = finding.size.value_or(0);
  if (finding.nearest) saved.nearest_start = finding.nearest->address.value;
  if (finding.nearest) saved.nearest_size = finding.nearest->size;
  if (finding.operands) saved.operands = *finding.operands;
  saved.expression = finding.expression.value_or("");
  saved.has_element = finding.element.has_value();
  saved.element = finding.element.value_or(0);
  saved.old_value = finding.old.value_or("");
  saved.new_value = finding.new_.value_or(finding.result.value_or(""));
  if (finding.related) std::ranges::transform(*finding.related, std::back_inserter(saved.related), to_saved);
}

/// None for a plain breakpoint, and for a kind that only a later release knows.
std::optional<Finding> saved_finding(const snapshot::Hit& saved) {
  const std::optional<api::CatchKind> kind = api::named<api::CatchKind>(saved.kind);
  if (!kind) return std::nullopt;
  const auto text = [](const std::string& lines) { return api::unless_empty(printable_lines(lines)); };
  Finding finding{{*kind, printable_lines(saved.message), text(saved.advice), text(saved.access), text(saved.space)},
                  saved.finding_frame,
                  {{saved.section, saved.offset}, saved.inline_level}};
  if (finding.access || saved.address != 0) finding.address = {saved.address};
  if (finding.access || saved.size != 0) finding.size = saved.size;
  if (saved.nearest_size != 0) finding.nearest = {{saved.nearest_start}, saved.nearest_size};
  if (!saved.operands.empty()) finding.operands = saved.operands;
  finding.expression = api::unless_empty(saved.expression);
  finding.old = text(saved.old_value);
  (finding.old ? finding.new_ : finding.result) = text(saved.new_value);
  if (saved.has_element) finding.element = saved.element;
  if (!saved.related.empty())
    std::ranges::transform(saved.related, std::back_inserter(finding.related.emplace()), from_saved);
  return finding;
}

}  // namespace

void save_report(const StopReport& report, snapshot::Manifest& manifest) {
  if (report.revisited) return save_report(*report.revisited, manifest);
  manifest.at_entry = report.reason == api::StopReason::kLaunch;
  manifest.interrupted = report.reason == api::StopReason::kInterrupt;
  for (const BreakpointHit& hit : report.hits) {
    manifest.hits.push_back(
        {hit.number, hit.temporary, hit.threads, hit.thread, static_cast<uint32_t>(hit.frame), hit.error, hit.caught});
    if (hit.finding) save_finding(*hit.finding, manifest.hits.back());
  }
}

StopReport saved_report(const snapshot::Manifest& manifest) {
  using enum api::StopReason;
  StopReport report{manifest.at_entry       ? kLaunch
                    : manifest.interrupted  ? kInterrupt
                    : manifest.hits.empty() ? kSnapshot
                                            : kBreakpoint};
  for (const snapshot::Hit& saved : manifest.hits) {
    report.hits.push_back({.number = saved.number,
                           .temporary = saved.temporary,
                           .threads = saved.threads,
                           .thread = saved.thread,
                           .frame = saved.frame,
                           .error = printable_lines(saved.error),
                           .finding = saved_finding(saved),
                           .caught = saved.caught,
                           .from_snapshot = true});
  }
  return report;
}

}  // namespace warpstop::debugger
