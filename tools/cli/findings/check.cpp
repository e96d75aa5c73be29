// `warpstop check` is a client like any other: it sets catchpoints, notes what each stop has caught, and goes on.

#include "tools/cli/findings/check.h"

#include <algorithm>
#include <chrono>

#include "runtime/commands/render/render.h"
#include "support/files.h"
#include "support/job.h"
#include "support/process.h"
#include "support/text.h"
#include "support/words.h"
#include "tools/cli/connections/debuggee.h"
#include "tools/cli/control.h"
#include "tools/cli/findings/bug_list.h"
#include "tools/cli/findings/hang_watch.h"
#include "tools/cli/findings/job_report.h"
#include "tools/cli/output/report_file.h"

namespace warpstop::cli {
namespace {

/// How often something may stop a kernel. Each stop takes the kernel off the GPU, and the host looks at each hit.
struct Allowance {
  uint64_t stops = 0, hits = 0;
  bool is_above(const Allowance& limit) const { return stops >= limit.stops || hits >= limit.hits; }
};
/// For a finding in a rank's whole run, after which its line is no longer checked there for that kind.
constexpr Allowance kForCounting{8, 4096};
/// For a finding that must be skipped, in one launch, which is then cut short.
constexpr Allowance kForSkipping{100, 32768};
/// A program may launch a kernel until it has the result that a launch which is cut short never gives.
constexpr uint64_t kMostCuts = 100, kMostHangs = 2;
constexpr ptrdiff_t kMostNanFindings = 4;

bool must_be_skipped(BugKind kind) { return kind == BugKind::kMemory || kind == BugKind::kAssert; }

void add_once(std::vector<std::string>& list, std::string item) {
  if (std::ranges::count(list, item) == 0) list.push_back(std::move(item));
}

/// A model has the same few kinds of instruction in hundreds of kernels.
std::string unchecked_text(const std::string& what, const std::vector<std::string>& places) {
  const std::string more = places.size() > 1 ? ", and in " + counted(places.size() - 1, "other place") : "";
  return fmt::format("{} ({}){}.", what, places.front(), more);
}

std::vector<api::Sighting> sightings_of(const api::Hit& hit) {
  if (hit.sightings) return *hit.sightings;
  return {{{hit.block, hit.thread}, hit.threads, hit.place, hit.caught.value_or(api::Finding())}};
}

/// What other checks say of an access that is out of bounds adds nothing.
bool is_bad_access_too(const api::Stopped& stop, const api::Sighting& seen) {
  if (seen.caught.kind != api::CatchKind::kRace && seen.caught.kind != api::CatchKind::kUnwritten) return false;
  return std::ranges::any_of(stop.breakpoints, [&](const api::Hit& hit) {
    return hit.caught && hit.caught->kind == api::CatchKind::kMemory &&
           std::ranges::count(sightings_of(hit), seen.place, &api::Sighting::place) != 0;
  });
}

class CheckRun {
 public:
  CheckRun(const Options& options, Printer printer, SuppressionList suppressions)
      : options_(options),
        wanted_(options.check.value()),
        printer_(std::move(printer)),
        bugs_(std::move(suppressions)) {
    printer_.shows_event = [this](const ShownEvent& shown) {
      const bool shows = shown.event.visit([&](const auto& event) { return note(event); });
      save_progress();
      shows ? printer_.status("") : show_progress(/*at_once=*/false);
      return shows;
    };
    debuggee_ = open_debuggee(options, printer_);
    save_progress();
  }

  void run() {
    for (const commands::ScriptLine& line : options_.commands) api::require(debuggee_->execute(line));
    set_catchpoints();
    show_progress(/*at_once=*/true);
    api::Reply reply = debuggee_->call(api::Execute{api::Action::kRun});
    if (reply.failure && reply.failure->kind != api::ErrorKind::kInterrupted) api::require(reply);
    while (debuggee_->stop() != nullptr && !debuggee_->saw_ctrl_c()) {
      const std::optional<api::Action> action = take_stop(api::Stopped(*debuggee_->stop()));
      if (!action) break;
      reply = debuggee_->call(api::Execute{*action});
      if (reply.failure && !debuggee_->saw_ctrl_c()) end_early(reply.failure->what());
      if (reply.failure) break;
    }
    if (debuggee_->saw_ctrl_c()) end_early("It was interrupted.");
    over_ = true;
    printer_.status("");
    programs_status_ = debuggee_->finish();
    note_ending(programs_status_);
  }

  /// Under --control: each line from the client asks for the findings since the last one.
  void run_in_rounds(int control) {
    for (const commands::ScriptLine& line : options_.commands) api::require(debuggee_->execute(line));
    set_catchpoints();
    ask(debuggee_->call, api::Execute{.action = api::Action::kRun, .background = true});
    while (!ended_early_) {
      if (debuggee_->stop() != nullptr) {
        const api::Action action = take_stop(api::Stopped(*debuggee_->stop())).value_or(api::Action::kAbandon);
        const api::Reply reply = debuggee_->call(api::Execute{.action = action, .background = true});
        if (reply.failure && debuggee_->stop() != nullptr) end_early(reply.failure->what());
      } else if (debuggee_->wait(control) == Debuggee::Wakeup::kInput) {
        if (!read_control_line(control)) break;
        end_round();
      }
    }
    // The client may be the very process that is about to be killed.
    if (ended_early_) publish(report(), wanted_, Printer(false, stderr));
    debuggee_->finish();
  }

  /// Gives the exit status.
  int conclude(const Printer& printer) {
    Report all = report();
    if (wanted_.report) write_report(all, *wanted_.report);
    const bool is_part = is_one_of_several_ranks() && (wanted_.report || covers_only_own_rank(all.summary));
    if (!is_part) all.note_missing_ranks();
    publish(all, wanted_, printer);
    // A launcher ends the other ranks when one fails, so the verdict is left to `merge`.
    return is_part && wanted_.report && !ended_early_ ? programs_status_ : all.summary.status;
  }

 private:
  using Clock = std::chrono::steady_clock;

  /// A launch that has stopped.
  struct Launch {
    HangWatch hang;
    std::map<BugList::Entry*, Allowance> used;
  };

  /// What the findings of one stop call for.
  struct Needs {
    bool skip = false;
    BugList::Entry* cut_for = nullptr;
    std::string why_cut;
  };

  static bool covers_only_own_rank(const CheckSummary& summary) {
    return summary.ranks == std::vector{process_rank().value_or(0)};
  }

  Report report() {
    Report all{.summary = summary_};
    for (const BugList::Entry& entry : bugs_.entries()) all.findings.push_back({entry.identity, entry.bug});
    all.summary.kinds = wanted_.kinds;
    for (const auto& [what, places] : unchecked_) all.summary.unchecked.push_back(unchecked_text(what, places));
    all.summary.unused_suppressions = bugs_.suppressions().unused();
    all.summary.job_size = debuggee_->job_size();
    for (const unsigned rank : debuggee_->ranks_heard()) add_rank(all.summary.ranks, rank);
    if (!all.summary.ranks && is_one_of_several_ranks()) {
      add_rank(all.summary.ranks, process_rank());
      all.summary.job_size = job_size();
      for (ReportedBug& each : all.findings) each.finding.ranks = all.summary.ranks;
    }
    all.conclude();
    return all;
  }

  /// A job that is killed, as at its time limit, must leave what it has found.
  void save_progress() {
    if (!wanted_.report || !debuggee_ || std::exchange(saved_, bugs_.entries().size()) == bugs_.entries().size())
      return;
    Report so_far = report();
    for (ReportedBug& each : so_far.findings) each.finding.at_least = true;
    so_far.summary.gaps.emplace_back("The check was killed before its end, or is still running.");
    so_far.conclude();
    write_report(std::move(so_far), *wanted_.report);
  }

  /// Of the process that is stopped.
  std::optional<unsigned> rank() { return options_.mode == Options::Mode::kProgram ? debuggee_->rank() : std::nullopt; }

  /// For a finding that an event tells of.
  BugList::Entry& add_told(Bug bug, const std::string& identity) {
    return bugs_.add(std::move(bug), identity, debuggee_->rank_of_event());
  }

  void set_catchpoints() {
    // Nobody will go back, and an assertion is caught only if that is asked for.
    ask(debuggee_->call, api::UseRecording{.budget = 0});
    ask(debuggee_->call, api::Settings{.catch_assert = false});
    std::vector<BugKind> kinds = wanted_.kinds;
    kinds.push_back(BugKind::kHang);
    for (const BugKind kind : kinds) {
      const api::Catch catches{.kind = api::named<api::CatchKind>(name_of(kind)).value(),
                               .stored = kind == BugKind::kNan,
                               .seconds = kind == BugKind::kHang ? HangWatch(wanted_.timeout).interval() : 0,
                               .more_kernels = wanted_.kernels,
                               .skipped = wanted_.skipped};
      kinds_[ask(debuggee_->call, api::SetBreakpoint{.catches = catches}).number] = kind;
    }
  }

  /// The next round must find what this one has found again, so no place stays suppressed.
  void end_round() {
    debuggee_->call(api::ListBreakpoints());  // its reply comes behind the events that are on their way
    if (std::exchange(has_passed_over_, false) || has_cut_) {
      for (const auto& [number, kind] : std::exchange(kinds_, {}))
        debuggee_->call(api::ChangeBreakpoints{.numbers = {{number}}, .remove = true});
      set_catchpoints();
    }
    publish(report(), wanted_, printer_);
    counted_.clear();
    launches_.clear();
    bugs_ = BugList(bugs_.suppressions());
    summary_ = {};
    unchecked_.clear();
    has_cut_ = false;
  }

  /// Gives how to go on; none if the program is to be ended.
  std::optional<api::Action> take_stop(const api::Stopped& stop) {
    const LaunchKey key{debuggee_->process(), stop.kernel.number.value_or(0)};
    Launch& launch = launches_.try_emplace(key, Launch{HangWatch(wanted_.timeout)}).first->second;
    if (stop.error) {
      const std::string why =
          fmt::format("{} could not go on: {}", commands::function_text(stop.kernel.name), *stop.error);
      options_.control ? add_once(summary_.gaps, why) : end_early(why);
      return std::nullopt;
    }
    Needs needs;
    for (const api::Hit& hit : stop.breakpoints) {
      if (!hit.caught || hit.from_snapshot || !kinds_.contains(hit.number)) continue;
      if (hit.caught->kind == api::CatchKind::kHang) {
        take_hang(stop, sightings_of(hit).front(), key, needs);
      } else {
        take_hit(stop, hit, key, needs);
      }
    }
    stop_checking_spreading_nans();
    save_progress();
    show_progress(/*at_once=*/true);
    if (needs.skip && needs.cut_for == nullptr) skip(launch, needs);
    return needs.cut_for != nullptr ? cut_short(stop.kernel, launch, needs) : api::Action::kContinue;
  }

  BugList::Entry& add_seen(const api::Stopped& stop, const api::Sighting& seen, LaunchKey key) {
    BugList::Entry& entry = bugs_.add(debuggee_->call, seen, stop.kernel, key, rank());
    if (!entry.bug.launched_from) entry.bug.launched_from = stop.launched_from;
    return entry;
  }

  void take_hang(const api::Stopped& stop, api::Sighting seen, LaunchKey key, Needs& needs) {
    const std::optional<api::Finding> hang = launches_.at(key).hang.look(debuggee_->call, stop);
    if (!hang) return;
    seen.caught = *hang;
    BugList::Entry& entry = add_seen(stop, seen, key);
    if (!entry.bug.waits) entry.bug.waits = stop.waits;
    needs = {.cut_for = &entry, .why_cut = "it hung"};
  }

  void take_hit(const api::Stopped& stop, const api::Hit& hit, LaunchKey key, Needs& needs) {
    std::set<BugList::Entry*> counted_stop;
    for (const api::Sighting& seen : sightings_of(hit)) {
      if (is_bad_access_too(stop, seen)) continue;
      BugList::Entry& entry = add_seen(stop, seen, key);
      Allowance& used = launches_.at(key).used[&entry];
      const uint64_t new_stops = counted_stop.insert(&entry).second ? 1 : 0;
      Allowance& in_rank = counted_[{&entry, rank()}];
      in_rank = {in_rank.stops + new_stops, in_rank.hits + seen.threads};
      used = {used.stops + new_stops, used.hits + seen.threads};
      if (seen.caught.fatal) {
        needs = {.cut_for = &entry, .why_cut = "it could not go on"};
      } else if (!must_be_skipped(entry.bug.kind)) {
        if (in_rank.is_above(kForCounting)) pass_over(hit.number, seen.place, entry);
      } else if (!used.is_above(kForSkipping) && entry.launches_cut == 0) {
        needs.skip = true;
      } else if (entry.bug.suppressed_by && entry.bug.kind == BugKind::kMemory) {
        pass_over(hit.number, seen.place, entry);
      } else {
        needs = {.cut_for = &entry, .why_cut = "one finding stopped it too often"};
      }
    }
  }

  void pass_over(uint32_t number, const api::Place& place, BugList::Entry& entry) {
    has_passed_over_ = true;
    const api::ChangeBreakpoints request{.numbers = {{number}}, .suppress = {location_of(place)}};
    // The other ranks go on looking, since it matters which of them have a finding.
    rank() ? debuggee_->call_this_process(request) : debuggee_->call(request);
    for (BugList::Entry& other : bugs_.entries()) {
      const auto is_there = [&](const api::Place& each) { return location_of(each) == location_of(place); };
      other.bug.at_least |= other.bug.kind == entry.bug.kind && std::ranges::any_of(other.bug.places, is_there);
    }
  }

  void skip(const Launch& launch, Needs& needs) {
    if (debuggee_->call(api::Remedy()).ok()) {
      if (!has_cut_) bugs_.note_change("a bad access was left out, or a failing assertion passed");
      return;
    }
    for (const auto& [entry, used] : launch.used) {
      if (must_be_skipped(entry->bug.kind)) needs = {.cut_for = entry, .why_cut = "what it did could not be skipped"};
    }
  }

  std::optional<api::Action> cut_short(const api::Kernel& kernel, const Launch& launch, const Needs& needs) {
    for (const auto& [entry, used] : launch.used) entry->bug.at_least = true;
    add_once(summary_.gaps,
             fmt::format("A launch of {} was cut short, as {}.", commands::function_text(kernel.name), needs.why_cut));
    const uint64_t most = needs.cut_for->bug.kind == BugKind::kHang ? kMostHangs : kMostCuts;
    if (++needs.cut_for->launches_cut >= most && !options_.control) {
      ++summary_.launches;
      end_early("The same finding kept cutting launches short.");
      return std::nullopt;
    }
    bugs_.note_change("a launch was cut short");
    // What that launch would have written is now unwritten, through no fault of those that read it.
    has_cut_ = true;
    stop_checking(BugKind::kUnwritten, "Later launches were not checked for unwritten memory.");
    return api::Action::kAbandon;
  }

  /// A NaN that has been stored reaches almost every later kernel of a model, and tracing each takes seconds.
  void stop_checking_spreading_nans() {
    const auto is_nan = [](const BugList::Entry& entry) {
      return entry.bug.kind == BugKind::kNan && !entry.bug.suppressed_by;
    };
    if (std::ranges::count_if(bugs_.entries(), is_nan) < kMostNanFindings) return;
    has_passed_over_ = true;
    stop_checking(BugKind::kNan, "Later stores were not checked for NaNs, since those that were found spread.");
  }

  void stop_checking(BugKind unwanted, const std::string& gap) {
    for (const auto& [number, kind] : kinds_) {
      if (kind != unwanted || std::ranges::count(summary_.gaps, gap) != 0) continue;
      debuggee_->call(api::ChangeBreakpoints{.numbers = {{number}}, .enabled = false});
      summary_.gaps.push_back(gap);
    }
  }

  void end_early(std::string_view why) {
    if (std::exchange(ended_early_, true)) return;
    summary_.gaps.push_back(fmt::format("{} The rest of the program was not run.", why));
  }

  void note_ending(int status) {
    const std::string& idle = debuggee_->batch_status().idle;
    if (!idle.empty()) {
      summary_.gaps.push_back(idle);
    } else if (summary_.launches == 0 && summary_.gaps.empty()) {
      const bool filters = !wanted_.kernels.empty() || !wanted_.skipped.empty();
      summary_.gaps.emplace_back(filters ? "No kernel ran that --kernels and --skip let through." : "No kernel ran.");
    }
    if (status == 0 || ended_early_) return;
    if (options_.mode == Options::Mode::kProgram) {
      summary_.gaps.push_back(fmt::format("The program failed with status {}, perhaps before its end.", status));
    } else if (bugs_.entries().empty()) {
      summary_.gaps.emplace_back("The kernel could not be run to its end.");
    }
  }

  // Each of these takes an event, and tells whether it is to be printed.

  bool note(const api::Notice& notice) {
    if (notice.rejected) {
      add_told({.kind = BugKind::kLaunch, .message = notice.message, .kernels = {*notice.rejected}}, notice.message)
          .bug.at_least = true;
    } else if (notice.faulted) {
      add_fault({.message = notice.message});
    } else if (notice.undebugged) {
      add_once(summary_.gaps, notice.message);
    }
    return !notice.rejected && !notice.faulted && !notice.undebugged;
  }

  bool note(const api::LaunchEnded& end) {
    ++summary_.launches;
    latest_kernel_ = end.kernel.name;
    if (end.outcome != api::Outcome::kFaulted) return false;
    Bug fault{
        .message = "The kernel faulted: " + end.error.value_or(""), .advice = end.advice, .kernels = {end.kernel}};
    if (end.place) fault.places.push_back({*end.place, {}, end.thread});
    add_fault(std::move(fault));
    return false;
  }

  bool note(const api::BreakpointChanged& changed) {
    if (changed.change == api::BreakpointChange::kStuck) {
      add_told({.kind = BugKind::kHang, .message = changed.message}, changed.message);
      end_early("A kernel could not be stopped.");
      return false;
    }
    const auto kind = kinds_.find(changed.number);
    if (!changed.unchecked || kind == kinds_.end()) return true;
    for (const auto& [what, where] : *changed.unchecked)
      add_once(unchecked_[fmt::format("{}: {}", name_of(kind->second), what)], where);
    return false;
  }

  /// A kernel's rejected launches are told once, but the program has counted them.
  bool note(const api::Exited& exit) {
    for (BugList::Entry& entry : bugs_.entries()) {
      Bug& bug = entry.bug;
      const auto is_alike = [&](const BugList::Entry& other) {
        return other.bug.kind == BugKind::kLaunch && other.bug.kernels.front().symbol == bug.kernels.front().symbol;
      };
      if (bug.kind != BugKind::kLaunch || exit.summary.doubt || std::ranges::count_if(bugs_.entries(), is_alike) > 1)
        continue;
      uint64_t count = 0;
      for (const api::LaunchCount& row : exit.summary.launches) {
        if (row.symbol == bug.kernels.front().symbol && row.remark.value_or("").starts_with("rejected"))
          count += row.count;
      }
      bug.at_least = count < bug.count;
      bug.launches = bug.count = std::max(count, bug.count);
    }
    return options_.mode == Options::Mode::kProgram;
  }

  bool note(const api::Stopped& stop) {
    latest_kernel_ = stop.kernel.name;
    return false;
  }

  static bool note(const api::Output&) { return true; }
  static bool note(const auto&) { return false; }

  void add_fault(Bug fault) {
    fault.kind = BugKind::kFault;
    const std::string identity = fault.message;
    add_told(std::move(fault), identity);
    add_once(summary_.gaps, "A fault ended the context, so no later kernel could run in it.");
  }

  void show_progress(bool at_once) {
    constexpr auto kPause = std::chrono::milliseconds(100);
    constexpr size_t kLongestName = 32;  // the line must not wrap
    if (over_ || (!at_once && Clock::now() - shown_at_ < kPause)) return;
    shown_at_ = Clock::now();
    printer_.status(fmt::format("Checking: {} launches ended, {} found. {}", summary_.launches, bugs_.unsuppressed(),
                                printable(latest_kernel_).substr(0, kLongestName)));
  }

  const Options& options_;
  const CheckOptions& wanted_;
  Printer printer_;
  BugList bugs_;
  CheckSummary summary_;
  std::map<std::string, std::vector<std::string>> unchecked_;  ///< for each kind of instruction, where it was met
  std::map<uint32_t, BugKind> kinds_;                          ///< by catchpoint
  std::map<LaunchKey, Launch> launches_;
  std::map<std::pair<BugList::Entry*, std::optional<unsigned>>, Allowance> counted_;  ///< by finding and rank
  std::optional<size_t> saved_;  ///< how many findings the file of --report has
  int programs_status_ = 0;
  bool has_cut_ = false, has_passed_over_ = false, ended_early_ = false, over_ = false;
  std::string latest_kernel_;
  Clock::time_point shown_at_;
  std::unique_ptr<Debuggee> debuggee_;
};

/// A file that is wrong must show before a long run, and an old report must not pass for this run's.
SuppressionList prepare_files(const CheckOptions& wanted) {
  try {
    SuppressionList suppressions;
    for (const std::string& path : wanted.suppressions) suppressions.read(path);
    if (wanted.sarif) write_file(*wanted.sarif, {});
    if (wanted.report) write_file(*wanted.report, {});
    return suppressions;
  } catch (const Error& error) {
    throw UsageError("{}", error.what());
  }
}

}  // namespace

int check_for_bugs(const Options& options, const Printer& printer) {
  const CheckOptions& wanted = options.check.value();
  if (!wanted.merged.empty()) return merge_reports(wanted, printer);
  // Never destroyed: a kernel that cannot be stopped may keep its threads busy until the process ends.
  static CheckRun& run = *new CheckRun(options, printer, prepare_files(wanted));
  options.control ? run.run_in_rounds(*options.control) : run.run();
  return run.conclude(printer);
}

}  // namespace warpstop::cli
