// Settings under which launches are examined instead of debugged. `warpstop race` and `warpstop compare` give them.

#include <nlohmann/json.hpp>

#include "runtime/commands/findings.h"
#include "runtime/commands/session.h"
#include "runtime/commands/table.h"
#include "runtime/compare/launch_log.h"
#include "runtime/control/saved_stop.h"
#include "support/text.h"
#include "support/words.h"

namespace warpstop::commands {
namespace {

void examine_with(Session& session, control::Examiner examiner) {
  session.debugger().change_settings([&](control::Settings& settings) { settings.examiner = std::move(examiner); });
}

Json set_race(Session& session, std::string_view arguments) {
  if (arguments == "off") {
    examine_with(session, nullptr);
    return {{"race", false}};
  }
  race::Request request;
  std::optional<uint64_t> only;
  while (!arguments.empty()) {
    const std::string_view word = take_word(arguments);
    if (word == "runs") {
      request.runs = parse_number(take_word(arguments), "The number of runs");
    } else if (word == "seed") {
      request.seed = parse_number(take_word(arguments), "The seed", UINT64_MAX);
    } else if (word == "launch") {
      only = parse_number(take_word(arguments), "The launch's number", UINT64_MAX);
    } else if (word != "on") {
      throw Error("\"set race\" takes on, off, runs N, seed S and launch N, not \"{}\".", printable(word));
    }
  }
  if (request.runs == 0) throw Error("The number of runs must be at least 1.");
  const auto seen = std::make_shared<uint64_t>(0);
  examine_with(
      session, [=, &session](const device::Launch& launch, control::Module& module, const control::SavedStop* saved) {
        if (only && (*seen)++ != *only) return false;
        const race::Start start = saved != nullptr ? race::Start{saved->stop.get(), saved->options} : race::Start{};
        session.publish(raced_event(launch, race::find_races(launch, module.symbols(), request, start)));
        return true;
      });
  return {{"race", true}, {"runs", request.runs}, {"seed", request.seed}};
}

Json set_launch_log(Session& session, std::string_view file) {
  if (file.empty()) throw Error("Argument required (a file).");
  const auto log = std::make_shared<compare::LaunchLog>(file);
  examine_with(session, [log](const device::Launch& launch, control::Module& module, const control::SavedStop*) {
    return log->run(launch, module.symbols());
  });
  return {{"file", file}};
}

}  // namespace

void add_examine_commands(Table& table) {
  table.add({.name = "set race",
             .topic = Topic::kRunning,
             .usage = "on|off [runs N] [seed S] [launch N]",
             .summary = "Check launches for races instead of debugging them, as `warpstop race` does.",
             .help = "`set kernels` picks the kernels. With `launch N`, only that one of their launches is checked,\n"
                     "counting from 0.",
             .run = set_race});
  table.add({.name = "set launch-log",
             .topic = Topic::kRunning,
             .usage = "FILE",
             .summary = "Log the inputs and outputs of launches. Only `warpstop compare` has a use for it.",
             .run = set_launch_log});
}

}  // namespace warpstop::commands
