#include "runtime/commands/launch_tally.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "runtime/commands/events.h"
#include "runtime/commands/places.h"
#include "runtime/commands/table.h"
#include "runtime/commands/text.h"
#include "runtime/symbols/names.h"
#include "support/text.h"

namespace warpstop::commands {
namespace {

constexpr Dim3 kFurtherShapes{0, 0, 0};

std::string launches_counted(uint64_t count) { return fmt::format("{} launch{}", count, count == 1 ? "" : "es"); }

Dim3 extent_in(const Json& row, const char* name) {
  return row.contains(name) ? Dim3{row[name].at(0), row[name].at(1), row[name].at(2)} : kFurtherShapes;
}

std::string launch_table(const Json& launches) {
  Rows rows{{"Count", "Dev", "GridDim", "BlockDim", "Kernel"}};
  for (const Json& each : launches) {
    const auto extent = [&](const char* name) { return each.contains(name) ? coordinates_text(each[name]) : "others"; };
    const std::string remark = each.contains("remark") ? fmt::format(" [{}]", each.value("remark", "")) : "";
    rows.push_back({each["count"].dump(), each["device"].is_null() ? "sim" : each["device"].dump(), extent("grid"),
                    extent("block"), styled(Style::kFunction, printable(each.value("name", ""))) + printable(remark)});
  }
  return launches.empty() ? "" : columns(rows);
}

std::string render_launches(const Json& data) {
  const uint64_t total = data["total"], graphs = data["graph_launches"];
  std::string text = launch_table(data["launches"]);
  if (total > 0) text += fmt::format("{} of {}.\n", launches_counted(total), counted(data["kernels"], "kernel"));
  if (graphs > 0) text += fmt::format("{} of graphs, whose kernels are not counted.\n", launches_counted(graphs));
  if (data.contains("doubt")) return text + fmt::format("Launches may be missing: {}.\n", data.value("doubt", ""));
  return total + graphs > 0 ? text : text + "No kernel has run.\n";
}

Json set_summary(Session& session, std::string_view value) {
  if (value != "on" && value != "off") throw Error("The value must be on or off, not \"{}\".", printable(value));
  session.state<LaunchTally>().summary_at_exit = value == "on";
  return {{"summary", value == "on"}};
}

}  // namespace

void LaunchTally::count(std::string_view symbol, int device, const LaunchShape& shape) {
  latest.launched(symbol);
  add(symbol, {device, shape.grid, shape.block, {}, 1});
}

void LaunchTally::withdraw(std::string_view symbol, int device, const LaunchShape& shape, std::string_view remark) {
  add(symbol, {device, shape.grid, shape.block, {}, -1});
  add(symbol, {device, shape.grid, shape.block, std::string(remark), 1});
}

void LaunchTally::add(std::string_view symbol, Row row) {
  const std::lock_guard lock(mutex_);
  auto kernel = kernels_.find(symbol);
  if (kernel == kernels_.end()) kernel = kernels_.try_emplace(std::string(symbol)).first;
  std::vector<Row>& rows = kernel->second;
  const auto is_alike = [&](const Row& other) {
    return other.device == row.device && other.grid == row.grid && other.block == row.block &&
           other.remark == row.remark;
  };
  if (rows.size() >= kMostShapes && std::ranges::none_of(rows, is_alike)) row.grid = row.block = kFurtherShapes;
  if (const auto known = std::ranges::find_if(rows, is_alike); known != rows.end()) {
    known->launches += row.launches;
  } else {
    rows.push_back(std::move(row));
  }
}

void LaunchTally::doubt(std::string reason) {
  const std::lock_guard lock(mutex_);
  doubt_ = std::move(reason);
}

void LaunchTally::merge(const Json& report) {
  for (const Json& each : report.at("launches")) {
    const int device = each.at("device").is_null() ? kSimulator : each["device"].get<int>();
    add(each.value("symbol", ""),
        {device, extent_in(each, "grid"), extent_in(each, "block"), each.value("remark", ""), each.at("count")});
  }
  graphs_ += report.at("graph_launches").get<uint64_t>();
  if (report.contains("doubt")) doubt(report["doubt"]);
}

void LaunchTally::clear() {
  const std::lock_guard lock(mutex_);
  kernels_.clear();
  graphs_ = 0;
  doubt_.clear();
}

Output LaunchTally::report() const {
  Json data{{"launches", Json::array()}, {"graph_launches", graphs_.load()}};
  std::unique_lock lock(mutex_);
  const auto kernels = kernels_;  // so that no launch waits while names are demangled
  if (!doubt_.empty()) data["doubt"] = doubt_;
  lock.unlock();

  uint64_t total = 0, kernels_run = 0;
  for (const auto& [symbol, rows] : kernels) {
    const std::string name = symbols::FunctionName::of(symbol).qualified;
    const uint64_t before = total;
    for (const Row& row : rows) {
      if (row.launches == 0) continue;
      Json each{{"name", name}, {"symbol", symbol}, {"count", row.launches}};
      each["device"] = row.device == kSimulator ? Json() : Json(row.device);
      if (row.grid != kFurtherShapes || row.block != kFurtherShapes) {
        each.update({{"grid", coordinates_data(row.grid)}, {"block", coordinates_data(row.block)}});
      }
      if (!row.remark.empty()) each["remark"] = row.remark;
      if (row.remark.empty()) total += row.launches;
      data["launches"].push_back(std::move(each));
    }
    kernels_run += total > before ? 1 : 0;
  }
  data.update({{"total", total}, {"kernels", kernels_run}});
  std::string text = render_launches(data);
  return make_output(std::move(data), std::move(text));
}

Event LaunchTally::added_to(Event exited) const {
  const Output summary = report();
  Json data = *exited.data;
  data["summary"] = *summary.data;
  return {make_output(std::move(data), (summary_at_exit ? summary.coloured : "") + exited.coloured),
          std::move(exited.kind)};
}

void add_launch_commands(Table& table) {
  table.add({.name = "info launches",
             .topic = Topic::kRunning,
             .summary = "List the kernels that the program has launched, debugged or not.",
             .help = "Each has its counts, shapes and devices. A launch that the driver rejected, or that was only\n"
                     "captured in a graph, is marked so. After a kernel's eighth shape the others share one row.",
             .run = [](Session& session, std::string_view) { return *session.state<LaunchTally>().report().data; },
             .render = render_launches});
  table.add({.name = "set summary",
             .topic = Topic::kRunning,
             .usage = "on|off",
             .summary = "Show `info launches` when the program exits.",
             .run = set_summary,
             .complete = [](Session&, std::string_view) {
               return std::vector<std::string>{"off", "on"};
             }});
}

}  // namespace warpstop::commands
