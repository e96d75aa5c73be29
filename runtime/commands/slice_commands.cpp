// How long a debugged kernel may stay on the GPU.

#include "runtime/commands/slice_commands.h"

#include <nlohmann/json.hpp>

#include "runtime/commands/session.h"
#include "runtime/commands/table.h"
#include "runtime/commands/text.h"
#include "support/words.h"

namespace warpstop::commands {
namespace {

using std::chrono::milliseconds;

constexpr uint64_t kLongestSliceMs = 3'600'000;

Json slice_setting(Session& session) {
  const std::optional<milliseconds> slice = session.debugger().settings().slice;
  return {{"slice_ms", slice ? Json(slice->count()) : Json("auto")}};
}

Json set_slice(Session& session, std::string_view arguments) {
  const std::optional<milliseconds> slice = parse_slice(arguments);
  session.debugger().change_settings([&](control::Settings& settings) { settings.slice = slice; });
  return slice_setting(session);
}

Json show_slice(Session& session, std::string_view arguments) {
  require_no_arguments("show slice", arguments);
  Json data = slice_setting(session);
  if (control::Target* target = session.debugger().target()) {
    data["launch"] = residency_data(target->execution().residency());
  }
  return data;
}

std::string render_slice(const Json& data) {
  const Json& slice = data["slice_ms"];
  std::string text = slice == "auto"
                         ? fmt::format("Debugged kernels are sliced at {} ms if their GPU has a time limit.\n",
                                       control::Settings::kSliceUnderTimeLimit.count())
                     : slice == 0 ? "Kernels are not sliced.\n"
                                  : fmt::format("Kernels leave the GPU every {} ms.\n", slice.get<uint64_t>());
  if (const auto launch = data.find("launch"); launch != data.end()) {
    text += fmt::format("This launch was sliced {}, and its longest stay was {} ms.\n",
                        counted(launch->value("slices", uint64_t{0}), "time"), launch->value("longest_stay_ms", 0.0));
    if (launch->contains("leaving_ms")) {
      text += fmt::format("When it was last asked to leave, that took {} ms.\n", launch->value("leaving_ms", 0.0));
    }
  }
  return text;
}

}  // namespace

std::optional<milliseconds> parse_slice(std::string_view text) {
  if (text == "auto") return std::nullopt;
  if (text.empty()) throw Error("A slice is a number of milliseconds, \"off\" or \"auto\".");
  return milliseconds(text == "off" ? 0 : parse_number(text, "A slice, in milliseconds,", kLongestSliceMs));
}

Json residency_data(const preempt::Residency& residency) {
  const auto in_ms = [](std::chrono::microseconds time) { return static_cast<double>(time.count()) / 1000; };
  Json data{{"slices", residency.slices}, {"longest_stay_ms", in_ms(residency.longest)}};
  if (residency.leaving) data["leaving_ms"] = in_ms(*residency.leaving);
  return data;
}

void add_slice_commands(Table& table) {
  table.add({.name = "set slice",
             .topic = Topic::kRunning,
             .usage = "MS|off|auto",
             .summary = "Have kernels leave the GPU every MS milliseconds, and resume by themselves.",
             .help =
                 "A display's watchdog then does not end a long kernel. With MS, every launch is debugged, or with\n"
                 "`set kernels` those that it names and those that hold a breakpoint. With `auto`, the default,\n"
                 "launches that are debugged anyway are sliced at 100 ms if their GPU has a time limit.",
             .run = set_slice,
             .complete = [](Session&, std::string_view) {
               return std::vector<std::string>{"auto", "off"};
             }});
  table.add({.name = "show slice",
             .topic = Topic::kRunning,
             .summary = "Show that setting, and how long the debugged launch has stayed on the GPU.",
             .run = show_slice,
             .render = render_slice});
}

}  // namespace warpstop::commands
