#include "runtime/commands/handlers/gdb_settings.h"

#include <algorithm>
#include <array>
#include <optional>

#include "support/error.h"
#include "support/words.h"

namespace warpstop::commands {
namespace {

/// About gdb's terminal, or about host code, threads and processes. No value of these changes what a script finds here.
constexpr std::array<std::string_view, 18> kIrrelevant{"auto-load",
                                                       "cuda coalescing",
                                                       "cuda notify",
                                                       "cuda software_preemption",
                                                       "debuginfod",
                                                       "detach-on-fork",
                                                       "disable-randomization",
                                                       "disassembly-flavor",
                                                       "follow-fork-mode",
                                                       "height",
                                                       "history",
                                                       "max-value-size",
                                                       "print inferior-events",
                                                       "print symbol-loading",
                                                       "print thread-events",
                                                       "startup-with-shell",
                                                       "verbose",
                                                       "width"};

struct FixedSetting {
  std::string_view name;
  std::string_view values;  ///< those that describe this debugger
  std::string_view otherwise;
};

constexpr auto kFixed = std::to_array<FixedSetting>({
    {"cuda api_failures", "ignore hide",
     "A failed call of CUDA does not stop the program. Rejected launches and faults are always reported."},
    {"cuda context_events", "off 0", "Contexts are not announced."},
    {"cuda kernel_events", "none off 0", "Launches are not announced. \"info launches\" lists them."},
    {"cuda launch_blocking", "off 0", "Give \"set environment CUDA_LAUNCH_BLOCKING=1\" instead."},
    {"cuda memcheck", "off 0", "Give \"catch memory\" instead."},
    {"language", "auto c++ c", "Expressions are always those of C++."},
    {"print asm-demangle", "on 1", "Names are always demangled."},
    {"print demangle", "on 1", "Names are always demangled."},
    {"print repeats", "unlimited 0", "Repeated elements are always shown one by one."},
    {"trace-commands", "off 0", "Start warpstop with --echo instead."},
});

/// What follows a name's words; none if the text does not begin with them.
std::optional<std::string_view> after_name(std::string_view text, std::string_view name) {
  while (!name.empty()) {
    if (take_word(name) != take_word(text)) return std::nullopt;
  }
  return text;
}

}  // namespace

bool accept_gdb_setting(std::string_view text) {
  for (const FixedSetting& setting : kFixed) {
    const auto value = after_name(text, setting.name);
    if (!value) continue;
    if (std::ranges::count(split(setting.values, ' '), value->empty() ? "on" : *value) != 0) return true;
    throw Error("\"set {}\" cannot be changed. {}", setting.name, setting.otherwise);
  }
  return std::ranges::any_of(kIrrelevant, [&](std::string_view name) { return after_name(text, name).has_value(); });
}

}  // namespace warpstop::commands
