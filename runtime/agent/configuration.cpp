#include "runtime/agent/configuration.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "runtime/commands/parse/block.h"
#include "runtime/commands/parse/table.h"
#include "runtime/host/tensor_tracker.h"
#include "runtime/preempt/disk_cache.h"
#include "runtime/preempt/self_test.h"
#include "support/error.h"
#include "support/process.h"
#include "support/text.h"
#include "support/words.h"

namespace warpstop::agent {
namespace {

void read_kernels_variable(Configuration& configuration, std::string_view value) {
  configuration.startup.push_back({std::string(value), "WARPSTOP_KERNELS", "set kernels"});
}

void read_slice_variable(Configuration& configuration, std::string_view value) {
  commands::command_table().find("", "set slice").command->parse(value);
  configuration.startup.push_back({std::string(value), "WARPSTOP_SLICE_MS", "set slice"});
}

void read_break_variable(Configuration& configuration, std::string_view value) {
  for (const std::string& location : commands::split_at_semicolons(value)) {
    configuration.startup.push_back({location, "WARPSTOP_BREAK", "break"});
  }
}

void read_dprintf_variable(Configuration& configuration, std::string_view value) {
  for (const std::string& dprintf : commands::split_at_semicolons(value)) {
    configuration.startup.push_back({dprintf, "WARPSTOP_DPRINTF", "dprintf"});
  }
}

void read_catch_variable(Configuration& configuration, std::string_view value) {
  for (const std::string& kind : commands::split_at_semicolons(value)) {
    configuration.startup.push_back({kind, "WARPSTOP_CATCH", "catch"});
  }
}

void read_script_variable(Configuration& configuration, std::string_view value) {
  const commands::Script script = commands::read_script(expand_file_name(value));
  configuration.startup.insert(configuration.startup.end(), script.begin(), script.end());
}

/// Whether the lines that run before a stop may have defined a command that the table lacks.
bool may_define(const commands::Script& script, std::string_view name) {
  return std::ranges::any_of(script, [&](const commands::ScriptLine& line) {
    const auto match = line.command.empty() ? commands::command_table().try_find(line.text) : std::nullopt;
    return match &&
           (match->command->name == "source" || (match->command->name == "define" && match->arguments == name));
  });
}

/// A misspelt command is better found now than hours into a job.
void check_stop_commands(const std::vector<commands::Clause>& clauses, const commands::Script& startup) {
  for (const commands::Clause& clause : clauses) {
    const std::string& line = clause.line.text;
    if (line.starts_with('!') || may_define(startup, commands::leading_word(line))) continue;
    commands::command_table().find(line);
    if (clause.kind != commands::Clause::Kind::kIf && clause.kind != commands::Clause::Kind::kWhile) continue;
    check_stop_commands(clause.body, startup);
    check_stop_commands(clause.otherwise, startup);
  }
}

void read_on_stop_variable(Configuration& configuration, std::string_view value) {
  std::vector<std::string> lines = commands::split_at_semicolons(value);
  if (lines.empty()) throw Error("it holds no command");
  const std::vector<commands::Clause> clauses = commands::clauses_in(lines);
  check_stop_commands(clauses, configuration.startup);
  for (const commands::Clause& clause : clauses) {
    const std::string& line = clause.line.text;
    const auto match = commands::command_table().try_find(line);
    const bool resumes = match && match->command->name == "continue";
    if ((resumes || line == "wait") && &clause != &clauses.back()) throw Error("\"{}\" must be the last command", line);
    if (resumes) lines.pop_back();  // every list resumes at its end
  }
  configuration.on_stop = std::move(lines);
}

void read_devices_variable(Configuration& configuration, std::string_view value) {
  if (value == "all") return;
  std::string list(value);
  std::replace(list.begin(), list.end(), ',', ' ');
  std::vector<int> devices;
  std::string_view rest = list;
  do {
    devices.push_back(static_cast<int>(parse_number(take_word(rest), "a device", INT32_MAX)));
  } while (!rest.empty());
  configuration.devices = std::move(devices);
}

bool variable_is_on(std::string_view value) {
  if (value != "1" && value != "on" && value != "0" && value != "off") throw Error("expected 1, on, 0 or off");
  return value == "1" || value == "on";
}

void read_summary_variable(Configuration& configuration, std::string_view value) {
  configuration.summary = variable_is_on(value);
  if (configuration.summary) configuration.startup.push_back({"on", "WARPSTOP_SUMMARY", "set summary"});
}

void read_log_variable(Configuration& configuration, std::string_view value) {
  constexpr std::array<std::string_view, 4> kLevels{"error", "warning", "info", "debug"};
  const size_t end = std::min(value.find_first_of(":,"), value.size());
  const auto* level = std::find(kLevels.begin(), kLevels.end(), trim(value.substr(0, end)));
  if (level == kLevels.end()) throw Error("expected error, warning, info or debug, and then optionally :FILE");
  configuration.log_file = expand_file_name(trim(value.substr(std::min(end + 1, value.size()))));
  configuration.log_level = static_cast<LogLevel>(level - kLevels.begin());
}

/// The allocator's tracker reads it too.
void read_tensors_variable(Configuration& /*configuration*/, std::string_view value) {
  if (value != "on" && value != "off") throw Error("expected on or off");
}

void read_elsewhere(Configuration& /*configuration*/, std::string_view /*value*/) {}

struct Setting {
  const char* name;
  void (*read)(Configuration& configuration, std::string_view value);
};

constexpr std::array kSettings{
    Setting{"WARPSTOP_SUMMARY", read_summary_variable},
    Setting{"WARPSTOP_KERNELS", read_kernels_variable},
    Setting{"WARPSTOP_SLICE_MS", read_slice_variable},
    Setting{"WARPSTOP_BREAK", read_break_variable},
    Setting{"WARPSTOP_CATCH", read_catch_variable},
    Setting{"WARPSTOP_DPRINTF", read_dprintf_variable},
    Setting{"WARPSTOP_SCRIPT", read_script_variable},
    Setting{"WARPSTOP_ON_STOP", read_on_stop_variable},
    Setting{"WARPSTOP_WAIT",
            [](Configuration& to, std::string_view value) { to.waits_at_start = variable_is_on(value); }},
    Setting{"WARPSTOP_DEVICES", read_devices_variable},
    Setting{"WARPSTOP_LOG", read_log_variable},
    Setting{host::TensorTracker::kSwitchVariable, read_tensors_variable},
    Setting{"WARPSTOP_SOCKET_DIR", read_elsewhere},  // socket_directory() reads it
    Setting{"WARPSTOP_CUPTI", read_elsewhere},       // open_cupti() this, and the simulated CUDA these
    Setting{"WARPSTOP_SIM_SEED", read_elsewhere},
    Setting{"WARPSTOP_SIM_STRICT", read_elsewhere},
    Setting{"WARPSTOP_SIM_EXCLUSIVE", read_elsewhere},
    Setting{"WARPSTOP_SIM_ARCH", read_elsewhere},
    Setting{"WARPSTOP_SIM_MEMORY", read_elsewhere},
    Setting{"WARPSTOP_SIM_CUDA_VERSION", read_elsewhere},
    Setting{preempt::kSelfTestVariable,
            [](Configuration&, std::string_view value) { preempt::parse_self_test_mode(value); }},
    Setting{preempt::kCacheVariable,
            [](Configuration&, std::string_view value) { preempt::parse_cache_folder(value); }},
    Setting{kCliVariable, [](Configuration& to, std::string_view value) { to.cli_socket = value; }},
};

void find_unknown_variables(Configuration& configuration) {
  std::vector<std::string> known;
  known.reserve(kSettings.size());
  for (const Setting& setting : kSettings) known.emplace_back(setting.name);
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    const std::string name(*entry, std::strcspn(*entry, "="));
    if (strncasecmp(name.c_str(), "WARPSTOP_", 9) != 0 || std::count(known.begin(), known.end(), name) > 0) continue;
    configuration.problems.push_back(
        fmt::format("{} is not a variable of warpstop.{}", printable(name), did_you_mean(near_names(name, known))));
  }
}

}  // namespace

Configuration read_configuration() {
  Configuration configuration;
  find_unknown_variables(configuration);
  for (const Setting& setting : kSettings) {
    const char* value = std::getenv(setting.name);
    if (value == nullptr || trim(value).empty()) continue;
    try {
      setting.read(configuration, trim(value));
    } catch (const Error& error) {
      configuration.problems.push_back(
          printable(fmt::format("{}={} is ignored: {}", setting.name, value, error.what())));
    }
  }
  return configuration;
}

const char* other_injected_tool() {
  const char* tool = std::getenv(kInjectionVariable);
  return tool != nullptr && *tool != 0 && std::filesystem::path(tool).filename() != "libwarpstop.so" ? tool : nullptr;
}

}  // namespace warpstop::agent
