#include "tools/cli/findings/job_report.h"

#include <algorithm>

#include "support/job.h"
#include "tools/cli/checks/batch_status.h"
#include "tools/cli/findings/library_bugs.h"
#include "tools/cli/output/report_file.h"
#include "tools/cli/output/sarif.h"
#include "tools/cli/ranks/rank_set.h"

namespace warpstop::cli {
namespace {

/// In the order of their ranks. A file that is named twice counts once.
std::vector<Report> read_reports(const std::vector<std::string>& files) {
  std::vector<Report> reports;
  std::set<std::filesystem::path> seen;
  for (const std::string& file : files) {
    std::error_code error;
    const std::filesystem::path real = std::filesystem::canonical(file, error);
    if (error || seen.insert(real).second) reports.push_back(read_report(file));
  }
  std::ranges::stable_sort(reports, {}, [](const Report& report) { return report.summary.ranks; });
  return reports;
}

void add_counts(Bug& total, const Bug& more) {
  total.count += more.count;
  total.launches += more.launches;
  total.at_least |= more.at_least;
  if (!more.may_follow) total.may_follow.reset();  // one rank has shown that it stands alone
  for (const unsigned rank : more.ranks.value_or(std::vector<unsigned>())) add_rank(total.ranks, rank);
  for (const api::Kernel& kernel : more.kernels) {
    if (std::ranges::count(total.kernels, kernel.symbol, &api::Kernel::symbol) == 0) total.kernels.push_back(kernel);
  }
}

std::vector<ReportedBug> merged_findings(const std::vector<Report>& reports) {
  std::vector<ReportedBug> merged;
  std::map<std::pair<std::string, bool>, size_t> index_of;
  for (const Report& report : reports) {
    for (const ReportedBug& each : report.findings) {
      const bool suppressed = each.finding.suppressed_by.has_value();
      const auto [known, is_new] = index_of.try_emplace({each.identity, suppressed}, merged.size());
      is_new ? merged.push_back(each) : add_counts(merged[known->second].finding, each.finding);
    }
  }
  return merged;
}

/// Each once, after the ranks that had it.
std::vector<std::string> merged_gaps(const std::vector<Report>& reports) {
  std::vector<std::string> gaps;
  std::map<std::string, RankSet> ranks_of;
  for (const Report& report : reports) {
    const std::vector<unsigned> ranks = report.summary.ranks.value_or(std::vector<unsigned>());
    for (const std::string& gap : report.summary.gaps) {
      if (!ranks_of.contains(gap)) gaps.push_back(gap);
      ranks_of[gap].insert(ranks.begin(), ranks.end());
    }
  }
  for (std::string& gap : gaps) {
    if (const RankSet& ranks = ranks_of[gap]; !ranks.empty()) gap = fmt::format("[{}] {}", ranks_text(ranks), gap);
  }
  return gaps;
}

template <typename Item>
void keep_common(std::vector<Item>& items, const std::vector<Item>& others) {
  std::erase_if(items, [&](const Item& item) { return std::ranges::count(others, item) == 0; });
}

CheckSummary merged_summary(const std::vector<Report>& reports) {
  CheckSummary total{.kinds = reports.at(0).summary.kinds,
                     .gaps = merged_gaps(reports),
                     .unused_suppressions = reports.at(0).summary.unused_suppressions};
  std::set<std::string> unchecked;
  for (const Report& report : reports) {
    const CheckSummary& more = report.summary;
    keep_common(total.kinds, more.kinds);
    keep_common(total.unused_suppressions, more.unused_suppressions);
    total.launches += more.launches;
    total.job_size = std::max(total.job_size, more.job_size);
    for (const unsigned rank : more.ranks.value_or(std::vector<unsigned>())) add_rank(total.ranks, rank);
    for (const std::string& what : more.unchecked) {
      if (unchecked.insert(what).second) total.unchecked.push_back(what);
    }
  }
  return total;
}

}  // namespace

void Report::conclude() {
  const auto is_suppressed = [](const ReportedBug& each) { return each.finding.suppressed_by.has_value(); };
  summary.suppressed = std::ranges::count_if(findings, is_suppressed);
  summary.findings = findings.size() - summary.suppressed;
  std::set<std::string> known;
  for (const ReportedBug& each : findings) {
    const api::Text text = library_bug_text(each.finding);
    if (text && text == each.finding.suppressed_by) known.insert(*text);
  }
  summary.library_bugs = {known.begin(), known.end()};
  summary.status = summary.findings > 0 ? kFailed : summary.gaps.empty() ? 0 : kInconclusive;
}

void Report::note_missing_ranks() {
  RankSet missing;
  for (unsigned rank = 0; rank < summary.job_size.value_or(0); ++rank) missing.insert(missing.end(), rank);
  for (const unsigned rank : summary.ranks.value_or(std::vector<unsigned>())) missing.erase(rank);
  if (missing.empty()) return;
  summary.gaps.push_back(
      fmt::format("Nothing is known of {}. To check ranks on other hosts, start `check --report` as each rank, and "
                  "give all the reports to `merge`.",
                  ranks_text(missing)));
  conclude();
}

bool is_one_of_several_ranks() { return job_size() > 1U; }

void publish(const Report& report, const CheckOptions& wanted, const Printer& printer) {
  std::vector<Bug> bugs;
  size_t number = 0;
  for (const auto& [identity, bug] : report.findings) {
    printer.report("finding", bug, bug.suppressed_by ? "" : bug_text(bug, ++number));
    bugs.push_back(bug);
  }
  printer.report("summary", report.summary, summary_text(report.summary));
  if (wanted.sarif) write_sarif(*wanted.sarif, bugs, report.summary);
}

int merge_reports(const CheckOptions& wanted, const Printer& printer) {
  std::vector<Report> reports;
  try {
    reports = read_reports(wanted.merged);
  } catch (const Error& error) {
    throw UsageError("{}", error.what());
  }
  Report total{merged_findings(reports), merged_summary(reports)};
  total.conclude();
  total.note_missing_ranks();
  publish(total, wanted, printer);
  return total.summary.status;
}

}  // namespace warpstop::cli
