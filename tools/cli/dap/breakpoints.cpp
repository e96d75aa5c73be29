#include "tools/cli/dap/breakpoints.h"

#include <algorithm>

#include "support/words.h"

namespace warpstop::cli::dap {
namespace {

/// Editors send null or "" for what the user left blank.
std::string optional_text(const Json& request, const char* name) {
  return request.contains(name) && !request[name].is_null() ? std::string(trim(request[name].get<std::string>())) : "";
}

}  // namespace

Json Breakpoints::set_in_source(const Json& arguments) {
  const std::string path = places_.compiled_path(arguments.at("source"));
  return replace("in " + path, arguments.value("breakpoints", Json::array()), [&](const Json& request) {
    return fmt::format("break \"{}\":{}", path, places_.debuggers_line(request.at("line").get<int32_t>()));
  });
}

Json Breakpoints::set_on_functions(const Json& arguments) {
  return replace("functions", arguments.at("breakpoints"),
                 [](const Json& request) { return "break " + request.at("name").get<std::string>(); });
}

Json Breakpoints::set_on_instructions(const Json& arguments) {
  return replace("instructions", arguments.at("breakpoints"), [&](const Json& request) {
    return "break " + places_.instruction_location(request.at("instructionReference"), request.value("offset", 0));
  });
}

Json Breakpoints::set_on_data(const Json& arguments) {
  return replace("data", arguments.at("breakpoints"), [](const Json& request) {
    const std::string access = optional_text(request, "accessType");
    const char* command = access == "read" ? "rwatch" : access == "readWrite" ? "awatch" : "watch";
    return fmt::format("{} {}", command, request.at("dataId").get<std::string>());
  });
}

Json Breakpoints::set_catches(const Json& arguments) {
  Json requests = Json::array();
  for (const Json& filter : arguments.at("filters")) requests.push_back({{"filter", filter}});
  return replace("catches", requests,
                 [](const Json& request) { return "catch " + request["filter"].get<std::string>(); });
}

Json Breakpoints::replace(const std::string& group, const Json& requests,
                          const std::function<std::string(const Json&)>& command_for) {
  std::vector<Wanted> wanted;
  for (const Json& request : requests) {
    const std::string condition = optional_text(request, "condition");
    wanted.push_back(
        {command_for(request) + (condition.empty() ? "" : " if " + condition), optional_text(request, "hitCondition")});
  }
  std::erase_if(set_, [&](const auto& entry) {
    if (entry.second.group != group) return false;
    if (std::ranges::count(wanted, entry.second.wanted) > 0) return !describe(entry.first);  // deleted in the console
    debuggee_.target().execute(fmt::format("delete {}", entry.first));
    return true;
  });

  Json answers = Json::array();
  for (const Wanted& each : wanted) {
    try {
      answers.push_back(describe(add(group, each)).value_or(Json{{"verified", false}}));
    } catch (const Error& error) {
      answers.push_back({{"verified", false}, {"reason", "failed"}, {"message", error.what()}});
    }
  }
  return {{"breakpoints", std::move(answers)}};
}

uint32_t Breakpoints::add(const std::string& group, const Wanted& wanted) {
  if (!debuggee_.debugs()) throw Error("The program is run without debugging.");
  for (const auto& [number, known] : set_) {
    if (known.group == group && known.wanted == wanted) return number;
  }
  const uint64_t first_hit = wanted.hits.empty() ? 1 : parse_number(wanted.hits, "A hit count", UINT64_MAX);
  const uint32_t number = debuggee_.ask(wanted.command).at("number");
  set_[number] = {group, wanted};
  if (first_hit > 1) debuggee_.ask(fmt::format("ignore {} {}", number, first_hit - 1));
  return number;
}

std::vector<uint32_t> Breakpoints::take_deleted() {
  if (set_.empty()) return {};
  const commands::Result listing = debuggee_.target().execute("info breakpoints");
  if (!listing.ok()) return {};
  std::vector<uint32_t> deleted;
  for (const auto& [number, known] : set_) deleted.push_back(number);
  for (const Json& each : listing.data->at("breakpoints")) std::erase(deleted, each.at("number").get<uint32_t>());
  for (const uint32_t number : deleted) set_.erase(number);
  return deleted;
}

std::optional<Json> Breakpoints::describe(uint32_t number) {
  if (!set_.contains(number)) return std::nullopt;
  const commands::Result listing = debuggee_.target().execute(fmt::format("info breakpoints {}", number));
  if (!listing.ok()) return std::nullopt;
  const Json& data = listing.data->at("breakpoints").at(0);
  Json breakpoint{{"id", number}, {"verified", !data.value("pending", false)}};
  if (data.value("pending", false)) {
    const std::string reason = data.value("reason", "");
    breakpoint.update(
        {{"reason", "pending"}, {"message", reason.empty() ? "No loaded module has this place yet." : reason}});
  } else if (const Json sites = data.value("sites", Json::array()); !sites.empty()) {
    breakpoint.update(places_.location(sites[0]));
    breakpoint["instructionReference"] = places_.instruction_reference(sites[0].at("pc"));
  }
  return breakpoint;
}

}  // namespace warpstop::cli::dap
