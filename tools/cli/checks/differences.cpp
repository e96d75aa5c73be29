#include "tools/cli/checks/differences.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "runtime/commands/render/render.h"
#include "runtime/compare/first_difference.h"
#include "runtime/debugger/describe.h"
#include "support/text.h"
#include "tools/cli/connections/debuggee.h"

namespace warpstop::cli {
namespace {

using api::RaceVerdict;

struct CheckedRun {
  std::vector<api::Raced> reports;
  bool failed = false;
};

/// Runs a program to its end under some settings, which follow the user's commands.
CheckedRun run_checked(const Options& options, Printer printer, const std::vector<api::Request>& settings,
                       bool shows_reports) {
  CheckedRun run;
  printer.shows_event = [&](const ShownEvent& shown) {
    const auto* report = shown.event.as<api::Raced>();
    if (report != nullptr) run.reports.push_back(*report);
    return shows_reports || (report == nullptr && !shown.event.is<api::Exited>());
  };
  const std::unique_ptr<Debuggee> debuggee = open_debuggee(options, printer);
  for (const commands::ScriptLine& line : options.commands) api::require(debuggee->execute(line));
  for (const api::Request& setting : settings) api::require(debuggee->call(setting));
  api::require(debuggee->call(api::Execute{api::Action::kRun}));
  run.failed = debuggee->finish() != 0;
  return run;
}

/// One side of a comparison.
class Build {
 public:
  Build(const Options& both, size_t side) : options_(both), name_(both.builds.at(side)) {
    if (options_.mode == Options::Mode::kKernel) options_.kernel.cubin = name_;
    options_.program.insert(options_.program.begin(), name_);
    // With no name, the file goes when this process does, however that ends.
    std::string path = std::filesystem::temp_directory_path() / "warpstop-XXXXXX";
    file_ = protocol::Descriptor(protocol::checked(mkostemp(path.data(), O_CLOEXEC), "make a temporary file"));
    unlink(path.c_str());
  }

  const std::string& name() const { return name_; }
  std::string log_path() const { return fmt::format("/proc/{}/fd/{}", getpid(), file_.get()); }

  /// False if the program failed.
  bool log_launches(const Printer& printer) const {
    return !run_checked(options_, printer, {api::LogLaunches{log_path()}}, false).failed;
  }

  /// Runs the program again, to check one launch.
  api::Raced check_for_races(const Printer& printer, const std::string& kernel, uint64_t occurrence) const {
    printer.notice(fmt::format("Running {} again, to check that launch for races.", printable(name_)));
    const api::Settings only{.kernels = std::vector{kernel}};
    const CheckedRun run = run_checked(options_, printer, {only, api::FindRaces{.launch = occurrence}}, false);
    if (run.reports.empty()) return {.verdict = RaceVerdict::kRefused, .reason = "the launch was not made again"};
    return run.reports.front();
  }

 private:
  Options options_;
  std::string name_;
  protocol::Descriptor file_;
};

using Builds = std::array<Build, 2>;

WARPSTOP_ENUM(Cause, '-', kUnknown, kInputs, kRounding, kRace, kUnwritten)

/// The first launch whose results differ. docs/differences.md explains the members.
struct Parted {
  struct Fault {
    std::string build, error;
    WARPSTOP_MEMBERS(build, error)
  };

  std::vector<std::string> builds;
  uint64_t launch = 0;
  api::Kernel kernel;
  std::vector<api::Difference> differences;
  std::optional<std::vector<Fault>> faults;
  std::optional<api::Difference> input;
  api::Text other_input, unchecked, race_in;
  Cause cause = Cause::kUnknown;
  std::optional<api::Raced> race;
  WARPSTOP_MEMBERS(builds, launch, kernel, differences, faults, input, other_input, unchecked, race_in, cause, race)
};

void find_cause(const compare::FirstDifference& found, const Builds& builds, const Printer& printer, Parted& parted) {
  const bool last_bits = !found.outputs.empty() && found.outputs.front().last_bits;
  const bool surely_inputs = !found.other_input.empty() || (found.input && !found.input_is_overwritten);
  parted.cause = !found.inputs_agree() ? Cause::kInputs : last_bits ? Cause::kRounding : Cause::kUnknown;
  for (size_t side = 0; side < builds.size() && !last_bits && !surely_inputs && !parted.race; ++side) {
    if (!found.faults[side].empty()) continue;
    const api::Raced report =
        builds[side].check_for_races(printer, side == 0 ? found.launch.kernel : found.other_kernel, found.occurrence);
    if (report.verdict == RaceVerdict::kRefused) parted.unchecked = report.reason;
    if (report.verdict != RaceVerdict::kRace && report.verdict != RaceVerdict::kUnwritten) continue;
    parted.cause = report.verdict == RaceVerdict::kRace ? Cause::kRace : Cause::kUnwritten;
    parted.race = report;
    parted.race_in = builds[side].name();
    parted.input.reset();
  }
}

std::string advice_text(const Parted& parted) {
  const std::string build = printable(parted.race_in.value_or(""));
  const api::Raced race = parted.race.value_or(api::Raced());
  switch (parted.cause) {
    case Cause::kRounding:
      return "This looks like rounding: the builds fuse or order float operations differently, or atomics do.\n"
             "Try both with -fmad=false, and without --use_fast_math.\n";
    case Cause::kRace:
      return fmt::format(
          "This looks like a race: in {} the launch's outputs depend on the schedule ({}).\n"
          "Try `warpstop race --seed {}` on that build, and look for a missing barrier or atomic.\n",
          build, race.schedule.value_or(""), race.seed.value_or(0));
    case Cause::kUnwritten:
      return fmt::format(
          "This looks like a read of something never written: in {} the launch's outputs depend on what registers,\n"
          "shared or local memory held before it. Try initializing its variables and __shared__ arrays.\n",
          build);
    case Cause::kInputs:
      return "No launch made those inputs differ. Either the host computed them differently, or this is a read of\n"
             "something never written. Try clearing the memory after allocating it.\n";
    default:
      return fmt::format(
          "This is more than rounding. {}\nThe builds may differ in a macro or in undefined behaviour, or a rounding "
          "error may grow. Try -fmad=false, and `catch memory`.\n",
          parted.unchecked ? fmt::format("It could not be checked for races: {}.", *parted.unchecked)
                           : "No schedule changes it, and nothing unwritten in registers or shared memory does.");
  }
}

std::string parted_text(const Parted& parted) {
  const std::string first = "in " + printable(parted.builds[0]), second = "in " + printable(parted.builds[1]);
  std::string text =
      fmt::format("Launch {}, {}: its inputs {}, and its outputs differ.\n", parted.launch,
                  commands::kernel_text(parted.kernel), parted.cause == Cause::kInputs ? "differ already" : "agree");
  for (const auto& [build, error] : parted.faults.value_or(std::vector<Parted::Fault>())) {
    text += fmt::format("  in {} it faults: {}\n", printable(build), error);
  }
  if (parted.input) text += "  input: " + commands::difference_text(*parted.input, first, second);
  if (parted.other_input) text += fmt::format("  input: {}\n", *parted.other_input);
  for (const api::Difference& each : parted.differences) text += "  " + commands::difference_text(each, first, second);
  return text + advice_text(parted);
}

void report_difference(const compare::FirstDifference& found, const Builds& builds, const Printer& printer) {
  Parted parted{{builds[0].name(), builds[1].name()},
                found.number,
                debugger::kernel_of({.kernel = found.launch.kernel, .shape = found.launch.shape})};
  parted.differences.assign(found.outputs.begin(), found.outputs.end());
  std::vector<Parted::Fault> faults;
  for (size_t side = 0; side < builds.size(); ++side) {
    if (!found.faults[side].empty()) faults.push_back({builds[side].name(), found.faults[side]});
  }
  if (!faults.empty()) parted.faults = faults;
  parted.input = found.input;
  parted.other_input = api::unless_empty(found.other_input);
  find_cause(found, builds, printer, parted);
  printer.report("parted", parted, parted_text(parted));
}

std::string comparison_text(const compare::Comparison& comparison, const Builds& builds) {
  std::string text;
  for (size_t side = 0; side < builds.size(); ++side) {
    const std::vector<std::string>& kernels = comparison.unpaired[side];
    if (kernels.empty()) continue;
    text += fmt::format("Only {} made {} more, such as one of {}.\n", printable(builds[side].name()),
                        counted(kernels.size(), "launch"), debugger::shown_name(kernels.front()));
  }
  if (!comparison.failure.empty()) text += fmt::format("Later launches were left out: {}.\n", comparison.failure);
  if (comparison.first_difference) return text;
  if (comparison.pairs == 0) return text + "No launches were compared.\n";
  return text + fmt::format("No difference in {} of launches.\n", counted(comparison.pairs, "pair"));
}

struct ComparisonSummary {
  uint64_t pairs = 0, unpaired = 0;
  bool different = false;
  WARPSTOP_MEMBERS(pairs, unpaired, different)
};

struct RaceSummary {
  size_t same = 0, rounding = 0, race = 0, unwritten = 0, refused = 0;
  WARPSTOP_MEMBERS(same, rounding, race, unwritten, refused)
};

}  // namespace

int find_races(const Options& options, const Printer& printer) {
  using enum RaceVerdict;
  const CheckedRun run = run_checked(options, printer, {options.race.value_or(api::FindRaces())}, true);
  const auto count = [&](RaceVerdict verdict) -> size_t {
    return std::ranges::count(run.reports, verdict, &api::Raced::verdict);
  };
  const RaceSummary all{count(kSame), count(kRounding), count(kRace), count(kUnwritten), count(kRefused)};
  const size_t checked = run.reports.size() - all.refused;
  printer.report(
      "summary", all,
      fmt::format("Launches: {} same, {} in last bits only, {} racy, {} reading unwritten memory, {} refused.{}\n",
                  all.same, all.rounding, all.race, all.unwritten, all.refused,
                  checked == 0 ? " Nothing was checked." : ""));
  if (checked > all.same) return kFailed;
  return checked == 0 || run.failed ? kInconclusive : 0;
}

int compare_builds(const Options& options, const Printer& printer) {
  const Builds builds{Build(options, 0), Build(options, 1)};
  bool all_ended_well = true;
  for (const Build& build : builds) {
    if (build.log_launches(printer)) continue;
    printer.notice(fmt::format("{} failed.", printable(build.name())));
    all_ended_well = false;
  }
  const compare::Comparison comparison =
      compare::compare_logs(compare::LaunchLog(builds[0].log_path()), compare::LaunchLog(builds[1].log_path()));
  if (comparison.first_difference) report_difference(*comparison.first_difference, builds, printer);
  const ComparisonSummary all{comparison.pairs, comparison.unpaired[0].size() + comparison.unpaired[1].size(),
                              comparison.first_difference.has_value()};
  printer.report("summary", all, comparison_text(comparison, builds));
  if (all.different) return kFailed;
  return all.pairs > 0 && all.unpaired == 0 && comparison.failure.empty() && all_ended_well ? 0 : kInconclusive;
}

}  // namespace warpstop::cli
