#include "runtime/commands/saved_report.h"

#include "runtime/commands/catch_reports.h"
#include "support/text.h"

namespace warpstop::commands {
namespace {

void save_finding(const control::Finding& finding, snapshot::Hit& saved) {
  saved.kind = catch_name(finding.kind);
  saved.message = finding.message;
  saved.advice = finding.advice;
  saved.finding_frame = finding.frame;
  saved.section = finding.scope.address.section;
  saved.offset = finding.scope.address.offset;
  saved.inline_level = finding.scope.inline_level;
  const control::Finding::Access access = finding.access.value_or(control::Finding::Access());
  saved.access = access.kind;
  saved.space = access.space;
  saved.address = access.address;
  saved.size = access.size;
  const device::Range nearest = finding.nearest.value_or(device::Range());
  saved.nearest_start = nearest.start;
  saved.nearest_size = nearest.size;
  saved.operands = finding.operands;
  saved.expression = finding.expression;
  saved.has_element = finding.element.has_value();
  saved.element = finding.element.value_or(0);
  saved.old_value = finding.old_value;
  saved.new_value = finding.new_value;
}

/// A file's text may hold anything. Only its line ends are kept as they are.
std::string printable_lines(std::string_view text) {
  std::string lines;
  for (size_t end = text.find('\n'); end != std::string_view::npos; end = text.find('\n')) {
    lines += printable(text.substr(0, end)) + '\n';
    text.remove_prefix(end + 1);
  }
  return lines + printable(text);
}

/// None for a plain breakpoint, and for a kind that only a later release knows.
std::optional<control::Finding> saved_finding(const snapshot::Hit& saved) {
  const std::optional<control::Catchpoint::Kind> kind = catch_named(saved.kind);
  if (!kind) return std::nullopt;
  control::Finding finding{.kind = *kind,
                           .message = printable_lines(saved.message),
                           .advice = printable_lines(saved.advice),
                           .frame = saved.finding_frame,
                           .scope = {{saved.section, saved.offset}, saved.inline_level},
                           .operands = saved.operands,
                           .expression = saved.expression,
                           .old_value = printable_lines(saved.old_value),
                           .new_value = printable_lines(saved.new_value)};
  if (!saved.access.empty()) finding.access = {saved.access, saved.space, saved.address, saved.size};
  if (saved.nearest_size != 0) finding.nearest = {saved.nearest_start, saved.nearest_size};
  if (saved.has_element) finding.element = saved.element;
  return finding;
}

}  // namespace

void save_report(const control::StopReport& report, snapshot::Manifest& manifest) {
  if (report.revisited) return save_report(*report.revisited, manifest);
  manifest.at_entry = report.reason == control::StopReport::Reason::kLaunch;
  manifest.interrupted = report.reason == control::StopReport::Reason::kInterrupt;
  for (const control::BreakpointHit& hit : report.hits) {
    manifest.hits.push_back(
        {hit.number, hit.temporary, hit.threads, hit.thread, static_cast<uint32_t>(hit.frame), hit.error, hit.caught});
    if (hit.finding) save_finding(*hit.finding, manifest.hits.back());
  }
}

control::StopReport saved_report(const snapshot::Manifest& manifest) {
  using enum control::StopReport::Reason;
  control::StopReport report{manifest.at_entry       ? kLaunch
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

}  // namespace warpstop::commands
