#include "runtime/commands/findings.h"

#include <nlohmann/json.hpp>

#include "runtime/commands/events.h"
#include "runtime/commands/places.h"
#include "runtime/commands/text.h"
#include "runtime/race/schedule.h"

namespace warpstop::commands {
namespace {

std::string render_raced(const Json& report) {
  const std::string verdict = report.value("verdict", "");
  std::string text = kernel_text(report["kernel"]) + ": ";
  if (verdict == "refused") return text + fmt::format("refused, and run untouched: {}\n", report.value("reason", ""));
  if (verdict == "same") {
    return text + fmt::format("same outputs under {}\n", counted(report.value("runs", 0U), "schedule"));
  }
  const bool unwritten = verdict == "unwritten";
  if (unwritten) {
    text += styled(Style::kAlert, "READS what was never written") + ", in registers, shared or local memory\n";
  } else if (verdict == "rounding") {
    text += "only the last bits of floats depend on the schedule, as they do with float atomics\n";
  } else {
    text += styled(Style::kAlert, "RACE") + ": its outputs depend on the schedule\n";
  }
  if (report.contains("reason")) text += fmt::format("  {}\n", report.value("reason", ""));
  for (const Json& each : report["differences"]) {
    text += unwritten ? difference_text(each, "when those start as zeros", "when they do not")
                      : difference_text(each, "in a plain run", "under this schedule");
  }
  if (!report.contains("seed")) return text;
  return text + fmt::format("  The schedule: {}. Repeat it with --seed {} --runs 1.\n", report.value("schedule", ""),
                            report["seed"].get<uint64_t>());
}

}  // namespace

Json difference_data(const compare::Difference& difference) {
  Json data{{"buffer", difference.buffer},       {"type", difference.element.name()},
            {"index", difference.index},         {"values", Json::array({difference.first, difference.second})},
            {"differing", difference.differing}, {"elements", difference.elements},
            {"last_bits", difference.last_bits}};
  if (difference.ulps) data["ulps"] = *difference.ulps;
  if (difference.guessed) data["guessed_type"] = true;
  return data;
}

std::string difference_text(const Json& difference, std::string_view first, std::string_view second) {
  std::string text =
      fmt::format("  {}[{}] is {} {} and {} {}", styled(Style::kVariable, difference.value("buffer", "")),
                  difference["index"].get<uint64_t>(), difference["values"][0].get<std::string>(), first,
                  difference["values"][1].get<std::string>(), second);
  if (difference.contains("ulps"))
    text += fmt::format(", {} apart", counted(difference["ulps"].get<uint64_t>(), "ULP"));
  return text + fmt::format(" ({} of {} differ, {}{})\n", difference["differing"].get<uint64_t>(),
                            difference["elements"].get<uint64_t>(),
                            difference.contains("guessed_type") ? "taken as " : "", difference.value("type", ""));
}

Event raced_event(const device::Launch& launch, const race::Report& report) {
  constexpr const char* kVerdicts[] = {"same", "rounding", "race", "unwritten", "refused"};
  Json data{{"kernel", kernel_data(launch)},
            {"verdict", kVerdicts[static_cast<size_t>(report.verdict)]},
            {"runs", report.runs},
            {"differences", Json::array()}};
  if (report.seed) data.update({{"seed", *report.seed}, {"schedule", race::describe(race::order_of(*report.seed))}});
  if (!report.reason.empty()) data["reason"] = report.reason;
  for (const compare::Difference& each : report.differences) data["differences"].push_back(difference_data(each));
  std::string text = render_raced(data);
  return {make_output(std::move(data), std::move(text)), "raced"};
}

}  // namespace warpstop::commands
