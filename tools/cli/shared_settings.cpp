#include "tools/cli/shared_settings.h"

#include <nlohmann/json.hpp>

#include "tools/cli/target.h"

namespace warpstop::cli {
namespace {

using commands::Json;

/// `break 14` means nothing to a process that is not stopped, but the location that it was resolved to does.
std::string portable_form(const std::string& line, const commands::Result& result) {
  if (result.command != "break" && result.command != "tbreak") return line;
  const std::string condition = result.data->value("condition", "");
  return fmt::format("{} {}{}{}", result.command, result.data->value("location", ""), condition.empty() ? "" : " if ",
                     condition);
}

uint64_t ignore_count_in(const Json& data, uint32_t number) {
  return data.value("ignore", Json::object()).value(std::to_string(number), uint64_t{0});
}

}  // namespace

bool SharedSettings::covers(const commands::Command& command, bool stopped) {
  const std::string_view name = command.name;
  if (name.starts_with("info")) return false;
  if (name == "set" || name == "set variable") return !stopped;  // it can then change only a `$name`
  return command.topic == commands::Topic::kBreakpoints || name.starts_with("set ") || name.starts_with("unset ") ||
         name == "directory" || name.ends_with("display");
}

SharedSettings::Lines SharedSettings::after_command(const std::string& line, const commands::Result& result) {
  if (const auto number = new_breakpoint(result)) {
    note_number(*number);
    numbers_.insert(*number);
    return keep({{portable_form(line, result), *number}});
  }
  if (result.command == "condition" || result.command == "ignore") {
    const uint32_t number = result.data->at("number");
    if (result.command == "ignore") to_ignore_.erase(number);
    return numbers_.contains(number) ? keep({{line}}) : Lines();
  }
  if (!result.data->contains("numbers")) return keep({{line}});

  const bool means_all = result.command != "clear" && result.command != "commands" &&
                         commands::command_table().find(line).arguments.empty();
  Lines lines = means_all ? Lines{{line}} : for_each_shared(result);
  if (result.command == "delete" && means_all) numbers_.clear();
  if (result.command == "delete" || result.command == "clear") {
    for (const uint32_t number : result.data->at("numbers")) numbers_.erase(number);
  }
  return keep(std::move(lines));
}

/// One command for each breakpoint, because a process may have deleted some of them itself.
SharedSettings::Lines SharedSettings::for_each_shared(const commands::Result& result) const {
  Lines lines;
  for (const uint32_t number : result.data->at("numbers")) {
    if (!numbers_.contains(number)) continue;
    lines.push_back({fmt::format("{} {}", result.command == "clear" ? "delete" : result.command, number)});
    if (result.command != "commands") continue;
    for (const Json& inside : result.data->at("commands")) lines.push_back({inside.get<std::string>()});
    lines.push_back({"end"});
  }
  return lines;
}

SharedSettings::Lines SharedSettings::after_continue(const Json& data) {
  Lines lines;
  for (const uint32_t number : numbers_) {
    if (const uint64_t hits = ignore_count_in(data, number); hits > 0) lines.push_back(set_to_ignore(number, hits));
  }
  return lines;
}

SharedSettings::Lines SharedSettings::after_stop(const Json& stop) {
  Lines lines;
  for (const Json& hit : stop.value("breakpoints", Json::array())) {
    const uint32_t number = hit.value("number", 0U);
    if (to_ignore_.erase(number) > 0) lines.push_back({fmt::format("ignore {} 0", number)});
    if (!hit.value("temporary", false) || hit.contains("error") || numbers_.erase(number) == 0) continue;
    lines.push_back(history_.emplace_back(Line{fmt::format("delete {}", number)}));
  }
  return lines;
}

SharedSettings::Lines SharedSettings::after_exit(const Json& exit) {
  Lines lines;
  for (const auto& [number, hits] : std::map(to_ignore_)) {
    if (const uint64_t left = ignore_count_in(exit, number); left < hits) lines.push_back(set_to_ignore(number, left));
  }
  return lines;
}

SharedSettings::Lines SharedSettings::for_new_process() const {
  Lines lines = history_;
  for (const auto& [number, hits] : to_ignore_) {
    if (numbers_.contains(number)) lines.push_back({fmt::format("ignore {} {}", number, hits)});
  }
  return lines;
}

SharedSettings::Lines SharedSettings::keep(Lines lines) {
  history_.insert(history_.end(), lines.begin(), lines.end());
  return lines;
}

SharedSettings::Line SharedSettings::set_to_ignore(uint32_t number, uint64_t hits) {
  to_ignore_[number] = hits;
  return {fmt::format("ignore {} {}", number, hits)};
}

}  // namespace warpstop::cli
