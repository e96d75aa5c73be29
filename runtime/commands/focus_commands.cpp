// `cuda`, which moves the focus, and the listings of the devices and launches that it can move to.

#include <algorithm>
#include <nlohmann/json.hpp>

#include "runtime/commands/focus_arguments.h"
#include "runtime/commands/places.h"
#include "runtime/commands/table.h"
#include "runtime/commands/text.h"
#include "support/text.h"

namespace warpstop::commands {
namespace {

/// The simulator counts as device 0.
uint32_t device_number(const control::Target& target) { return target.launch().device->describe().ordinal.value_or(0); }

uint32_t single_number(const FocusPart& part, uint64_t count) {
  if (part.numbers.size() != 1) throw Error("A {} has one number.", part.name);
  if (part.numbers[0] >= count)
    throw Error("There is no {} {}: the last is {}.", part.name, part.numbers[0], count - 1);
  return part.numbers[0];
}

void move_focus(control::Target& target, const FocusPart& part, ThreadId& id) {
  const LaunchShape& shape = target.launch().shape;
  if (part.name == "block") id.block = saved_block_index(part, target.stop(), id.block);
  if (part.name == "thread") id.thread = static_cast<uint32_t>(flat_index(part, shape.block, id.thread));
  if (part.name == "warp") id.thread = single_number(part, shape.warps_per_block()) * kWarpSize + id.lane();
  if (part.name == "lane") id.thread = id.warp() * kWarpSize + single_number(part, kWarpSize);
}

/// The stopped launch that `device N` and `kernel N` name: the one in focus, if they fit it.
control::Target& named_launch(Session& session, const std::vector<FocusPart>& parts) {
  std::vector<control::Target*> stopped{&session.target()};
  std::ranges::copy_if(session.debugger().targets(), std::back_inserter(stopped),
                       [&](const control::Target* each) { return session.debugger().is_stopped(*each); });
  for (const FocusPart& part : parts) {
    if (part.numbers.empty() || (part.name != "kernel" && part.name != "device")) continue;
    const uint32_t number = single_number(part, UINT64_MAX);
    std::erase_if(stopped, [&](const control::Target* each) {
      return number != (part.name == "kernel" ? each->number() : device_number(*each));
    });
    if (!stopped.empty()) continue;
    if (part.name == "device") throw Error("No such kernel is stopped on device {}.", number);
    throw Error("Kernel {} is not stopped; kernel {} is.", number, session.target().number());
  }
  return *stopped.front();
}

/// The thread itself if it is alive. Else, if the user named only a block or a warp, the first live thread of that.
ThreadId live_thread(control::Target& target, ThreadId id, std::string_view finest) {
  const LaunchShape& shape = target.launch().shape;
  if (target.stop().find_thread(id) != nullptr) return id;
  const uint32_t first = finest == "warp" ? id.warp() * kWarpSize : 0;
  const uint32_t count = finest == "warp" ? kWarpSize : finest == "block" ? shape.threads_per_block() : 0;
  for (ThreadId other{id.block, first}; other.thread < first + count; ++other.thread) {
    if (target.stop().find_thread(other) != nullptr) return other;
  }
  if (finest == "warp") throw Error("Warp {} has exited.", id.warp());
  if (id.thread >= shape.threads_per_block()) throw Error("Warp {} has no lane {}.", id.warp(), id.lane());
  throw Error("That thread has exited: {}.", thread_text(thread_data(shape, id)));
}

const std::vector<std::string>& focus_names() {
  static const auto& names =
      *new std::vector<std::string>{"device", "kernel", "block", "warp", "thread", "lane"};  // coarse to fine
  return names;
}

Json change_focus(Session& session, std::string_view arguments) {
  const std::vector<FocusPart> parts = parse_focus(arguments, focus_names());
  control::Target& target = named_launch(session, parts);
  ThreadId id = target.focus();
  std::string_view finest;
  for (const std::string& name : focus_names()) {
    for (const FocusPart& part : parts) {
      if (part.name != name || part.numbers.empty()) continue;
      move_focus(target, part, id);
      finest = name;
    }
  }
  if (!finest.empty()) {
    id = live_thread(target, id, finest);
    const bool same_place =
        target.focus_thread() != nullptr && target.stop().find_thread(id)->pc == target.focus_thread()->pc;
    target.set_focus(id, same_place ? target.stop_frame() : 0);
  }
  session.debugger().focus_on(target);
  Json data = focus_data(session);
  data["focus"]["device"] = device_number(target);
  data["switched"] = !finest.empty();
  data["asked"] = Json::array();
  for (const FocusPart& part : parts) data["asked"].push_back(part.name);
  return data;
}

std::string render_focus(const Json& data) {
  if (data["switched"] == true) {
    return focus_text(data, "Switching focus to ") + (data.contains("place") ? call_text(data) + '\n' : "") +
           stop_details_text(data);
  }
  std::string text;
  for (const std::string name : data["asked"].empty() ? Json{"kernel", "block", "thread"} : data["asked"]) {
    const Json& value = name == "kernel" ? data["kernel"]["number"] : data["focus"][name];
    text += fmt::format("{}{} {}", text.empty() ? "" : ", ", name,
                        value.is_array() ? coordinates_text(value) : value.dump());
  }
  return text + '\n';
}

Json list_kernels(Session& session, std::string_view) {
  Json kernels = Json::array();
  for (control::Target* target : session.debugger().targets()) {
    kernels.push_back(kernel_data(target->launch()));
    kernels.back().update({{"number", target->number()},
                           {"state", session.debugger().is_stopped(*target) ? "stopped" : "running"},
                           {"device", device_number(*target)},
                           {"in_focus", target == session.debugger().target()},
                           {"dynamic_shared", target->launch().shape.dynamic_shared}});
  }
  return {{"kernels", std::move(kernels)}};
}

std::string render_kernels(const Json& data) {
  if (data["kernels"].empty()) return "No CUDA kernels are being debugged.\n";
  Rows rows{{"", "Kernel", "State", "GridDim", "BlockDim", "Dynamic shared", "Dev", "Name"}};
  for (const Json& each : data["kernels"]) {
    rows.push_back({focus_mark(each), each["number"].dump(), each.value("state", ""), coordinates_text(each["grid"]),
                    coordinates_text(each["block"]), each["dynamic_shared"].dump(), each["device"].dump(),
                    styled(Style::kFunction, printable(each.value("name", "")))});
  }
  // One launch needs no telling apart.
  if (rows.size() == 2) {
    for (std::vector<std::string>& row : rows) row.erase(row.end() - 2);
  }
  return columns(rows);
}

Json list_devices(Session& session, std::string_view) {
  control::Target* target = session.debugger().target();
  Json devices = Json::array();
  for (const device::Device::Description& each : session.debugger().devices()) {
    devices.push_back(
        {{"ordinal", each.ordinal ? Json(*each.ordinal) : Json()},
         {"name", each.name},
         {"sm", each.sm},
         {"multiprocessors", each.multiprocessors},
         {"in_focus", session.is_stopped() && target->launch().device->describe().ordinal == each.ordinal}});
  }
  return {{"devices", std::move(devices)}};
}

std::string render_devices(const Json& data) {
  if (data["devices"].empty()) return "No CUDA devices have run a debugged kernel yet.\n";
  Rows rows{{"", "Dev", "Name", "SM type", "SMs"}};
  for (const Json& each : data["devices"]) {
    rows.push_back({focus_mark(each), each["ordinal"].is_null() ? "sim" : each["ordinal"].dump(),
                    each.value("name", ""), "sm_" + each["sm"].dump(), each["multiprocessors"].dump()});
  }
  return columns(rows);
}

}  // namespace

void add_focus_commands(Table& table) {
  const auto add = [&](Command command) {
    command.topic = Topic::kThreads;
    table.add(std::move(command));
  };
  add({.name = "cuda",
       .usage = "[device [N]] [kernel [N]] [block [X,Y,Z]] [thread [X,Y,Z]] [warp [N]] [lane [N]]",
       .summary = "Show or change the thread in focus.",
       .help =
           "With numbers it switches to that thread, which must be saved; with none it shows the coordinates that\n"
           "are named. `1,0,0` and `(1,0,0)` are the same, and coordinates that are left out stay as they are.\n"
           "Each GPU has a stop of its own: `device` and `kernel` switch to another, and `continue` resumes that one.",
       .run = change_focus,
       .render = render_focus,
       .complete = [](Session&, std::string_view) { return focus_names(); }});
  add({.name = "info cuda devices",
       .summary = "List the devices that have run a debugged kernel.",
       .run = list_devices,
       .render = render_devices});
  add({.name = "info cuda kernels",
       .summary = "List the launches that are being debugged.",
       .run = list_kernels,
       .render = render_kernels});
}

}  // namespace warpstop::commands
