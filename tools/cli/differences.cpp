#include "tools/cli/differences.h"

#include <fcntl.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "runtime/commands/events.h"
#include "runtime/commands/findings.h"
#include "runtime/commands/places.h"
#include "runtime/commands/text.h"
#include "runtime/compare/parting.h"
#include "runtime/symbols/names.h"
#include "support/text.h"
#include "tools/cli/target.h"

namespace warpstop::cli {
namespace {

using commands::Json;

constexpr int kNoDifference = 0, kDifference = 1, kCannotTell = 3;

struct CheckedRun {
  std::vector<Json> reports;  ///< the data of its "raced" events
  bool failed = false;
};

/// Runs a target to its end under some settings, which follow the user's commands.
CheckedRun run_checked(const Options& options, Printer printer, const std::vector<std::string>& settings,
                       bool shows_reports) {
  CheckedRun run;
  printer.shows_event = [&](const commands::Event& event) {
    if (event.kind == "raced") run.reports.push_back(*event.data);
    return shows_reports || (event.kind != "raced" && event.kind != "exited");
  };
  const std::unique_ptr<Target> target = open_target(options, printer);
  agent::Script script = options.commands;
  for (const std::string& line : settings) script.push_back({line});
  script.push_back({"run"});
  for (const agent::ScriptLine& line : script) {
    const commands::Result result = target->execute(line.text);
    if (!result.ok()) throw Error("{}", result.error);
  }
  run.failed = target->finish() != 0;
  return run;
}

std::string race_setting(const Options& options) {
  const RaceOptions race = options.race.value_or(RaceOptions());
  return fmt::format("set race runs {} seed {}", race.runs, race.seed);
}

/// One side of a comparison.
class Build {
 public:
  Build(const Options& both, size_t side) : options_(both), name_(both.builds.at(side)) {
    if (options_.mode == Options::Mode::kKernel) options_.kernel.cubin = name_;
    options_.program.insert(options_.program.begin(), name_);
    // With no name, the file goes when this process does, however that ends.
    const std::filesystem::path folder = std::filesystem::temp_directory_path();
    std::string path = folder / "warpstop-XXXXXX";
    file_ = agent::Descriptor(agent::checked(mkostemp(path.data(), O_CLOEXEC), "make a temporary file"));
    unlink(path.c_str());
  }

  const std::string& name() const { return name_; }
  std::string log_path() const { return fmt::format("/proc/{}/fd/{}", getpid(), file_.get()); }

  /// False if the program failed.
  bool log_launches(const Printer& printer) const {
    return !run_checked(options_, printer, {"set launch-log " + log_path()}, false).failed;
  }

  /// Runs the program again, to check one launch. Null if that launch did not come.
  Json check_for_races(const Printer& printer, const std::string& kernel, uint64_t occurrence) const {
    printer.notice(fmt::format("Running {} again, to check that launch for races.", printable(name_)));
    const std::vector<std::string> settings{"set kernels " + kernel,
                                            fmt::format("{} launch {}", race_setting(options_), occurrence)};
    const CheckedRun run = run_checked(options_, printer, settings, false);
    return run.reports.empty() ? Json() : run.reports.front();
  }

 private:
  Options options_;
  std::string name_;
  agent::Descriptor file_;
};

using Builds = std::array<Build, 2>;

/// Sets "cause" and, if a check for races is the evidence, "race" and "race_in".
void find_cause(const compare::Parting& parting, const Builds& builds, const Printer& printer, Json& data) {
  const bool last_bits = !parting.outputs.empty() && parting.outputs.front().last_bits;
  const bool surely_inputs = !parting.other_input.empty() || (parting.input && !parting.input_is_overwritten);
  data["cause"] = !parting.inputs_agree() ? "inputs" : last_bits ? "rounding" : "unknown";
  if (last_bits || surely_inputs) return;
  for (size_t side = 0; side < builds.size(); ++side) {
    if (!parting.faults[side].empty()) continue;
    const std::string& kernel = side == 0 ? parting.launch.kernel : parting.other_kernel;
    const Json report = builds[side].check_for_races(printer, kernel, parting.occurrence);
    const std::string verdict = report.is_null() ? "refused" : report.value("verdict", "");
    if (verdict == "same" || verdict == "rounding") continue;
    if (verdict == "refused") {
      data["unchecked"] = report.is_null() ? "the launch was not made again" : report.value("reason", "");
      continue;
    }
    data.update({{"cause", verdict}, {"race", report}, {"race_in", builds[side].name()}});
    data.erase("input");
    return;
  }
}

std::string advice_text(const Json& data) {
  const std::string cause = data.value("cause", ""), build = printable(data.value("race_in", ""));
  if (cause == "rounding") {
    return "This looks like rounding: the builds fuse or order float operations differently, or atomics do.\n"
           "Try both with -fmad=false, and without --use_fast_math.\n";
  }
  if (cause == "race") {
    return fmt::format(
        "This looks like a race: in {} the launch's outputs depend on the schedule ({}).\n"
        "Try `warpstop race --seed {}` on that build, and look for a missing barrier or atomic.\n",
        build, data["race"].value("schedule", ""), data["race"].value("seed", uint64_t{0}));
  }
  if (cause == "unwritten") {
    return fmt::format(
        "This looks like a read of something never written: in {} the launch's outputs depend on what registers,\n"
        "shared or local memory held before it. Try initializing its variables and __shared__ arrays.\n",
        build);
  }
  if (cause == "inputs") {
    return "No launch made those inputs differ. Either the host computed them differently, or this is a read of\n"
           "something never written. Try clearing the memory after allocating it.\n";
  }
  const std::string checked = data.contains("unchecked")
                                  ? fmt::format("It could not be checked for races: {}.", data.value("unchecked", ""))
                                  : "No schedule changes it, and nothing unwritten in registers or shared memory does.";
  return fmt::format(
      "This is more than rounding. {}\nThe builds may differ in a macro or in undefined behaviour, or a rounding "
      "error may grow. Try -fmad=false, and `catch memory`.\n",
      checked);
}

std::string render_parting(const Json& data) {
  const std::string first = "in " + printable(data["builds"][0].get<std::string>());
  const std::string second = "in " + printable(data["builds"][1].get<std::string>());
  const bool agree = data["cause"] != "inputs";
  std::string text = fmt::format("Launch {}, {}: {} outputs differ.\n", data["launch"].get<uint64_t>(),
                                 commands::kernel_text(data["kernel"]),
                                 agree ? "its inputs agree, and its" : "its inputs differ already, and its");
  for (const Json& fault : data.value("faults", Json::array())) {
    text += fmt::format("  in {} it faults: {}\n", printable(fault.value("build", "")), fault.value("error", ""));
  }
  if (data.contains("input")) text += "  input: " + commands::difference_text(data["input"], first, second).substr(2);
  if (data.contains("other_input")) text += fmt::format("  input: {}\n", data.value("other_input", ""));
  for (const Json& each : data["differences"]) text += commands::difference_text(each, first, second);
  return text + advice_text(data);
}

void report_parting(const compare::Parting& parting, const Builds& builds, const Printer& printer) {
  Json data{{"builds", Json::array({builds[0].name(), builds[1].name()})},
            {"launch", parting.number},
            {"kernel", commands::kernel_data({.kernel = parting.launch.kernel, .shape = parting.launch.shape})},
            {"differences", Json::array()}};
  for (const compare::Difference& each : parting.outputs)
    data["differences"].push_back(commands::difference_data(each));
  for (size_t side = 0; side < builds.size(); ++side) {
    if (parting.faults[side].empty()) continue;
    data["faults"].push_back({{"build", builds[side].name()}, {"error", parting.faults[side]}});
  }
  if (parting.input) data["input"] = commands::difference_data(*parting.input);
  if (!parting.other_input.empty()) data["other_input"] = parting.other_input;
  find_cause(parting, builds, printer, data);
  std::string text = render_parting(data);
  printer.event({commands::make_output(std::move(data), std::move(text)), "parted"});
}

std::string comparison_summary(const compare::Comparison& comparison, const Builds& builds) {
  std::string text;
  for (size_t side = 0; side < builds.size(); ++side) {
    const std::vector<std::string>& kernels = comparison.unpaired[side];
    if (kernels.empty()) continue;
    text += fmt::format("Only {} made {} more, such as one of {}.\n", printable(builds[side].name()),
                        kernels.size() == 1 ? "1 launch" : fmt::format("{} launches", kernels.size()),
                        printable(symbols::FunctionName::of(kernels.front()).qualified));
  }
  if (!comparison.failure.empty()) text += fmt::format("Later launches were left out: {}.\n", comparison.failure);
  if (comparison.parting) return text;
  if (comparison.pairs == 0) return text + "No launches were compared.\n";
  return text + fmt::format("No difference in {} of launches.\n", commands::counted(comparison.pairs, "pair"));
}

}  // namespace

int find_races(const Options& options, const Printer& printer) {
  const CheckedRun run = run_checked(options, printer, {race_setting(options)}, true);
  std::map<std::string, size_t> counts{{"same", 0}, {"rounding", 0}, {"race", 0}, {"unwritten", 0}, {"refused", 0}};
  for (const Json& report : run.reports) ++counts[report.value("verdict", "")];
  const size_t checked = run.reports.size() - counts["refused"];
  printer.event("summary", counts,
                fmt::format("Launches: {} same, {} in last bits only, {} racy, {} reading unwritten memory, {} "
                            "refused.{}\n",
                            counts["same"], counts["rounding"], counts["race"], counts["unwritten"], counts["refused"],
                            checked == 0 ? " Nothing was checked." : ""));
  if (checked > counts["same"]) return kDifference;
  return checked == 0 || run.failed ? kCannotTell : kNoDifference;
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
  if (comparison.parting) report_parting(*comparison.parting, builds, printer);

  const size_t unpaired = comparison.unpaired[0].size() + comparison.unpaired[1].size();
  printer.event("summary",
                {{"pairs", comparison.pairs}, {"unpaired", unpaired}, {"different", comparison.parting.has_value()}},
                comparison_summary(comparison, builds));
  if (comparison.parting) return kDifference;
  const bool whole = comparison.pairs > 0 && unpaired == 0 && comparison.failure.empty() && all_ended_well;
  return whole ? kNoDifference : kCannotTell;
}

}  // namespace warpstop::cli
