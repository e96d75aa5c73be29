// The listings of a stop's blocks, warps and threads.

#include <algorithm>
#include <bit>
#include <nlohmann/json.hpp>

#include "runtime/commands/focus_arguments.h"
#include "runtime/commands/places.h"
#include "runtime/commands/table.h"
#include "runtime/commands/text.h"
#include "runtime/commands/waits_report.h"
#include "runtime/control/catching/mbarrier_waits.h"
#include "runtime/control/catching/waits.h"
#include "runtime/control/census.h"

namespace warpstop::commands {
namespace {

// What a listing shows unless `all` is asked for.
constexpr size_t kMostGroups = 24, kMostPatches = 3, kMostRuns = 4;

const char* status_name(state::ThreadStatus status) {
  constexpr std::array kNames{"exited", "ready", "stopped", "block barrier", "warp sync", "convergence"};
  return kNames.at(static_cast<size_t>(status));
}

const char* block_status_name(state::BlockStatus status) {
  constexpr std::array kNames{"not started", "saved", "finished"};
  return kNames.at(static_cast<size_t>(status));
}

// Ranges.

Json run_data(control::Run run, Dim3 extent) {
  return {{"from", coordinates_data(extent.unflatten(run.first))},
          {"to", coordinates_data(extent.unflatten(run.last))}};
}

std::string run_text(const Json& run) {
  return coordinates_text(run["from"]) + (run["from"] == run["to"] ? "" : "-" + coordinates_text(run["to"]));
}

/// `{"count": N, "items": [...]}`, with only the first few items.
template <typename Items, typename Describe>
Json shortened(const Items& items, size_t most, const Describe& describe) {
  Json shown = Json::array();
  for (size_t i = 0; i < std::min(items.size(), most); ++i) shown.push_back(describe(items[i]));
  return {{"count", items.size()}, {"items", std::move(shown)}};
}

size_t left_out(const Json& list) { return list["count"].get<size_t>() - list["items"].size(); }

std::string runs_text(const Json& runs) {
  std::string text;
  for (const Json& run : runs["items"]) text += (text.empty() ? "" : " ") + run_text(run);
  return left_out(runs) == 0 ? text : fmt::format("{} and {} more", text, left_out(runs));
}

struct Listing {
  std::optional<uint64_t> block;
  bool all = false;
  bool with_causes = false;   ///< what each group's first thread waits for, besides other threads
  bool only_waiters = false;  ///< so a group that could run is one that keeps testing an mbarrier

  size_t most(size_t usual) const { return all ? SIZE_MAX : usual; }
};

Listing read_listing(Session& session, std::string_view arguments, const std::vector<std::string>& names) {
  Listing listing;
  for (const FocusPart& part : parse_focus(arguments, names)) {
    if (part.name == "all") listing.all = true;
    if (part.name == "block")
      listing.block = saved_block_index(part, session.target().stop(), session.target().focus().block);
  }
  return listing;
}

// info cuda threads, and barriers.

ThreadId first_thread(const control::ThreadGroup& group) {
  const control::Patch& first = group.patches.front();
  return {first.blocks.first, static_cast<uint32_t>(first.threads.front().first)};
}

bool has_thread(const control::ThreadGroup& group, ThreadId thread) {
  return std::ranges::any_of(group.patches, [&](const control::Patch& patch) {
    const auto holds_it = [&](control::Run run) { return run.first <= thread.thread && thread.thread <= run.last; };
    return patch.blocks.first <= thread.block && thread.block <= patch.blocks.last &&
           std::ranges::any_of(patch.threads, holds_it);
  });
}

/// The threads that the hardware does not hold, with those apart that wait for different mbarriers.
std::vector<control::ThreadGroup> runnable_groups(control::Target& target, std::optional<uint64_t> block) {
  std::vector<control::ThreadGroup> groups;
  for (const control::ThreadGroup& group : control::group_threads(target.stop(), block)) {
    if (group.status > state::ThreadStatus::kAtTrap) continue;
    std::ranges::move(control::split_by_mbarrier(target, group), std::back_inserter(groups));
  }
  return groups;
}

Json thread_groups_data(control::Target& target, std::vector<control::ThreadGroup> groups, const Listing& listing) {
  const LaunchShape& shape = target.launch().shape;
  const auto in_focus = [&](const control::ThreadGroup& group) { return has_thread(group, target.focus()); };
  // If some must be left out, let it be the small ones.
  if (groups.size() > listing.most(kMostGroups)) {
    std::ranges::stable_sort(groups, std::greater(),
                             [&](const auto& group) { return std::pair(in_focus(group), group.threads); });
  }
  const auto threads_data = [&](const control::Runs& runs) {
    return shortened(runs, listing.most(kMostRuns), [&](control::Run run) { return run_data(run, shape.block); });
  };
  const auto patch_data = [&](const control::Patch& patch) {
    Json data{{"blocks", run_data(patch.blocks, shape.grid)}, {"threads", threads_data(patch.threads)}};
    if (!patch.awaited.empty()) data["awaited"] = threads_data(patch.awaited);
    return data;
  };
  uint64_t total = 0;
  for (const control::ThreadGroup& group : groups) total += group.threads;
  return {{"threads", total},
          {"groups", shortened(groups, listing.most(kMostGroups), [&](const control::ThreadGroup& group) {
             const bool at_mbarrier = listing.only_waiters && group.status <= state::ThreadStatus::kAtTrap;
             Json data{{"threads", group.threads},
                       {"state", at_mbarrier ? "mbarrier" : status_name(group.status)},
                       {"in_focus", in_focus(group)},
                       {"place", place_data(target.symbols(), {group.pc})},
                       {"ranges", shortened(group.patches, listing.most(kMostPatches), patch_data)}};
             const std::string cause =
                 listing.with_causes || at_mbarrier ? control::what_it_awaits(target, first_thread(group)) : "";
             if (!cause.empty()) data["awaits"] = cause;
             return data;
           })}};
}

Json list_thread_groups(Session& session, std::string_view arguments) {
  const Listing listing = read_listing(session, arguments, {"block", "all"});
  return thread_groups_data(session.target(), control::group_threads(session.target().stop(), listing.block), listing);
}

Json list_waiters(Session& session, std::string_view arguments) {
  Listing listing = read_listing(session, arguments, {"block", "all"});
  listing.only_waiters = true;
  control::Target& target = session.target();
  std::vector<control::ThreadGroup> groups = control::group_waiters(target.stop(), listing.block);
  for (control::ThreadGroup& group : runnable_groups(target, listing.block)) {
    if (!control::awaited_mbarrier(target, first_thread(group)).empty()) groups.push_back(std::move(group));
  }
  return thread_groups_data(target, std::move(groups), listing);
}

std::string awaited_text(const Json& group, const Json& patch) {
  if (group.contains("awaits")) return group.value("awaits", "");
  if (group["state"] == "ready" || group["state"] == "stopped") return "";
  return patch.contains("awaited") ? runs_text(patch["awaited"]) : "nobody: all have come";
}

std::string thread_groups_text(const Json& groups, const char* state_heading, bool with_awaited) {
  Rows rows{{"", "Count", state_heading, "Where", "Blocks", "Threads", with_awaited ? "Waiting for" : ""}};
  for (const Json& group : groups["items"]) {
    std::vector<std::string> lead{focus_mark(group), group["threads"].dump(), group.value("state", ""),
                                  place_text(group["place"], true)};
    for (const Json& patch : group["ranges"]["items"]) {
      std::vector<std::string>& row = rows.emplace_back(std::exchange(lead, {"", "", "", ""}));
      row.push_back(run_text(patch["blocks"]));
      row.push_back(runs_text(patch["threads"]));
      if (with_awaited) row.push_back(awaited_text(group, patch));
    }
    if (const size_t more = left_out(group["ranges"]))
      rows.push_back({"", "", "", "", fmt::format("and {} more", more)});
  }
  const size_t more = left_out(groups);
  return columns(rows) +
         (more == 0 ? "" : fmt::format("And {}. Add \"all\" to see them.\n", counted(more, "smaller group")));
}

std::string render_thread_groups(const Json& data) {
  return fmt::format("{}{} in {}.\n", thread_groups_text(data["groups"], "State", false),
                     counted(data["threads"].get<uint64_t>(), "saved thread"),
                     counted(data["groups"]["count"].get<uint64_t>(), "group"));
}

std::string render_barriers(const Json& data) {
  return data["threads"] == 0 ? "No thread waits at a barrier.\n"
                              : thread_groups_text(data["groups"], "Waits at", true);
}

// info cuda blocks and warps.

Json list_blocks(Session& session, std::string_view arguments) {
  const Listing listing = read_listing(session, arguments, {"all"});
  control::Target& target = session.target();
  const std::vector<control::BlockRun> runs = control::group_blocks(target.stop());
  Json states = Json::array();
  for (const auto status :
       {state::BlockStatus::kFinished, state::BlockStatus::kSaved, state::BlockStatus::kNotStarted}) {
    control::Runs own;
    uint64_t count = 0;
    for (const control::BlockRun& run : runs) {
      if (run.status == status) count += own.emplace_back(run.blocks).size();
    }
    states.push_back({{"state", block_status_name(status)},
                      {"blocks", count},
                      {"ranges", shortened(own, listing.most(kMostRuns), [&](control::Run run) {
                         return run_data(run, target.launch().shape.grid);
                       })}});
  }
  return {{"states", std::move(states)}};
}

std::string render_blocks(const Json& data) {
  Rows rows{{"State", "Count", "Blocks"}};
  for (const Json& each : data["states"])
    rows.push_back({each.value("state", ""), each["blocks"].dump(), runs_text(each["ranges"])});
  return columns(rows);
}

Json list_warps(Session& session, std::string_view arguments) {
  control::Target& target = session.target();
  const LaunchShape& shape = target.launch().shape;
  const uint64_t index = read_listing(session, arguments, {"block"}).block.value_or(target.focus().block);
  if (!target.stop().blocks.contains(index)) throw Error("No block is saved.");
  const state::Block& block = target.stop().blocks.at(index);
  Json warps = Json::array();
  for (uint32_t number = 0; number < block.warps.size(); ++number) {
    const state::Warp& warp = block.warps[number];
    const LaneMask active = (warp.running & warp.live) != 0 ? warp.running & warp.live : warp.live;
    Json data{{"warp", number},
              {"in_focus", index == target.focus().block && number == target.focus().warp()},
              {"active", active},
              {"divergent", warp.live & ~active},
              {"state", "exited"}};
    if (active != 0) {
      const uint32_t first = number * kWarpSize + static_cast<uint32_t>(std::countr_zero(active));
      data.update({{"state", status_name(block.threads[first].status)},
                   {"first_active", coordinates_data(shape.block.unflatten(first))},
                   {"place", place_data(target.symbols(), {block.threads[first].pc})}});
    }
    warps.push_back(std::move(data));
  }
  return {{"block", coordinates_data(shape.grid.unflatten(index))}, {"warps", std::move(warps)}};
}

std::string render_warps(const Json& data) {
  Rows rows{{"", "Warp", "Active lanes", "Divergent lanes", "State", "First active thread", "Where"}};
  for (const Json& warp : data["warps"]) {
    rows.push_back({focus_mark(warp), warp["warp"].dump(), fmt::format("{:#010x}", warp.value("active", 0U)),
                    fmt::format("{:#010x}", warp.value("divergent", 0U)), warp.value("state", "")});
    if (!warp.contains("place")) continue;
    rows.back().push_back(coordinates_text(warp["first_active"]));
    rows.back().push_back(place_text(warp["place"], true));
  }
  return fmt::format("Block {}\n{}", coordinates_text(data["block"]), columns(rows));
}

}  // namespace

Json waits_data(Session& session) {
  std::vector<control::ThreadGroup> groups = runnable_groups(session.target(), {});
  std::ranges::move(control::group_waiters(session.target().stop(), {}), std::back_inserter(groups));
  return thread_groups_data(session.target(), std::move(groups), {.with_causes = true});
}

std::string waits_text(const Json& waits) { return thread_groups_text(waits["groups"], "State", true); }

void add_thread_commands(Table& table) {
  const auto add = [&](Command command) {
    command.topic = Topic::kThreads;
    table.add(std::move(command));
  };
  add({.name = "info cuda blocks",
       .usage = "[all]",
       .summary = "Tell the finished, saved and not started blocks apart.",
       .help = "Only saved blocks can be inspected. `all` shows every range, here and below.",
       .run = list_blocks,
       .render = render_blocks});
  add({.name = "info cuda warps",
       .usage = "[block X,Y,Z]",
       .summary = "List the warps of a block, with their active and divergent lanes.",
       .run = list_warps,
       .render = render_warps});
  add({.name = "info cuda threads",
       .aliases = {"info threads"},
       .usage = "[block X,Y,Z] [all]",
       .summary = "Group the saved threads by where they are.",
       .help = "A thread is `stopped` at a breakpoint or by a step, or it is `ready` to run, or it waits: at a\n"
               "`block barrier`, at a `warp sync`, or for `convergence` with lanes that took another path.",
       .run = list_thread_groups,
       .render = render_thread_groups});
  add({.name = "info cuda barriers",
       .usage = "[block X,Y,Z] [all]",
       .summary = "Show which threads wait, where, and for which others.",
       .help = "At a counted barrier or a warp sync, it shows all the threads that could still come. At an\n"
               "mbarrier, it shows how many arrivals and bytes are missing.",
       .run = list_waiters,
       .render = render_barriers});
}

}  // namespace warpstop::commands
