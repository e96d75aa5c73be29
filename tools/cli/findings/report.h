// What `warpstop check` has found. docs/cli.md explains the members.
#pragma once

#include "runtime/api/api.h"
#include "tools/cli/findings/kinds.h"

namespace warpstop::cli {

/// One of a finding's places, with the source around it.
struct BugPlace : api::Place {
  api::Text role;  ///< none for the first, at which it was caught
  std::optional<api::Thread> by;
  std::vector<api::SourceLine> source;
  WARPSTOP_MEMBERS(pc, function, file, path, line, role, by, source)
};

/// In order. None outside a parallel job.
using RankList = std::optional<std::vector<unsigned>>;
void add_rank(RankList& ranks, std::optional<unsigned> rank);

/// One distinct finding. All but its counts, its kernels and its ranks are of the first time that it was seen.
struct Bug {
  BugKind kind = BugKind::kMemory;
  std::string message;
  api::Text advice;
  std::vector<BugPlace> places;
  std::vector<api::Place> callers;  ///< of the first place, from the innermost
  std::optional<api::Place> launched_from;
  std::vector<api::Kernel> kernels;
  std::optional<api::Finding> caught;
  std::optional<api::ThreadGroups> waits;
  uint64_t count = 0, launches = 0;
  bool at_least = false;    ///< counting ended early
  api::Text may_follow;     ///< what the check had changed in the run by then
  api::Text suppressed_by;  ///< `FILE:LINE` of the entry, or the text of a library's bug
  std::optional<unsigned> rank;
  RankList ranks;
  WARPSTOP_MEMBERS(kind, message, advice, places, callers, launched_from, kernels, caught, waits, count, launches,
                   at_least, may_follow, suppressed_by, rank, ranks)
};

struct CheckSummary {
  std::vector<BugKind> kinds;
  uint64_t findings = 0, suppressed = 0, launches = 0;
  std::vector<std::string> unchecked;  ///< instructions that a check does not cover
  std::vector<std::string> gaps;       ///< why a run with no finding would prove nothing
  std::vector<std::string> unused_suppressions, library_bugs;
  int status = 0;
  RankList ranks;
  std::optional<unsigned> job_size;
  WARPSTOP_MEMBERS(kinds, findings, suppressed, launches, unchecked, gaps, unused_suppressions, library_bugs, status,
                   ranks, job_size)
};

/// `number` counts the findings from 1.
std::string bug_text(const Bug& bug, size_t number);
std::string summary_text(const CheckSummary& summary);

}  // namespace warpstop::cli
