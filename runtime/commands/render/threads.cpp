// Threads, their places and their frames.
#include "runtime/commands/render/render.h"
#include "support/cpp_names.h"
#include "support/text.h"
#include "support/words.h"

namespace warpstop::commands {
namespace {

std::string at_line(const api::Place& place) { return place.line ? " at " + line_text(place) : ""; }

std::string place_name(const api::Place& place, bool with_pc) {
  return styled(Style::kFunction, function_text(with_pc || !place.line ? place.pc : place.function));
}

std::string frame_text(const api::Frame& frame) {
  std::string text =
      fmt::format("#{:<2} {} ({}){} at {}\n", frame.level,
                  frame.kernel ? kernel_text(*frame.kernel) : styled(Style::kFunction, function_text(frame.function)),
                  frame.error ? fmt::format("<error: {}>", *frame.error) : arguments_text(frame.arguments),
                  frame.inlined ? " [inlined]" : "",
                  frame.line ? line_text(frame) : styled(Style::kAddress, function_text(frame.pc)));
  for (const api::Value& local : frame.locals.value_or(std::vector<api::Value>())) {
    text += prefixed_lines("        ", styled(Style::kVariable, local.name.value_or("")) + " = " + value_text(local) +
                                           (local.inferred ? " (inferred)" : ""));
  }
  return text;
}

std::string range_text(const api::Range& range) {
  return coordinates_text(range.from) + (range.from == range.to ? "" : "-" + coordinates_text(range.to));
}

std::string ranges_text(const api::Shortened<api::Range>& ranges) {
  std::string text;
  for (const api::Range& range : ranges.items) text += (text.empty() ? "" : " ") + range_text(range);
  return ranges.left_out() == 0 ? text : fmt::format("{} and {} more", text, ranges.left_out());
}

std::string awaited_text(const api::ThreadGroup& group, const api::ThreadRange& range) {
  if (group.awaits) return *group.awaits;
  if (group.state == api::ThreadState::kReady || group.state == api::ThreadState::kStopped) return "";
  return range.awaited ? ranges_text(*range.awaited) : "nobody: all have come";
}

std::string coordinate_text(const api::Focus& at, api::Axis axis) {
  switch (axis) {
    case api::Axis::kDevice: return std::to_string(at.focus.device);
    case api::Axis::kKernel: return std::to_string(at.kernel.number.value_or(0));
    case api::Axis::kBlock: return coordinates_text(at.focus.block);
    case api::Axis::kWarp: return std::to_string(at.focus.warp);
    case api::Axis::kThread: return coordinates_text(at.focus.thread);
    default: return std::to_string(at.focus.lane);
  }
}

}  // namespace

std::string function_text(std::string_view name) { return printable(shortened_before_offset(name)); }

std::string arguments_text(const std::vector<api::Value>& arguments) {
  std::vector<std::string> list;
  list.reserve(arguments.size());
  for (const api::Value& each : arguments) {
    list.push_back(styled(Style::kVariable, each.name.value_or("")) + '=' +
                   (each.unavailable ? "<unavailable>" : each.value));
  }
  return comma_list(list);
}

std::string thread_text(const api::Thread& thread) {
  return fmt::format("block {}, thread {}", coordinates_text(thread.block), coordinates_text(thread.thread));
}

std::string kernel_text(const api::Kernel& kernel) {
  return fmt::format("{}<<<{},{}>>>", styled(Style::kFunction, function_text(kernel.name)),
                     coordinates_text(kernel.grid), coordinates_text(kernel.block));
}

std::string line_text(const api::Place& place) {
  return place.line ? fmt::format("{}:{}", styled(Style::kFile, printable(place.file.value_or(""))), *place.line) : "";
}

std::string place_text(const api::Place& place, bool with_pc) { return place_name(place, with_pc) + at_line(place); }

std::string call_text(const api::Focus& focus) {
  const api::Place place = focus.place.value_or(api::Place());
  if (!focus.arguments) return place_text(place);
  return fmt::format("{} ({}){}", place_name(place, false), arguments_text(*focus.arguments), at_line(place));
}

std::string focus_text(const api::Focus& focus, std::string_view lead) {
  return fmt::format("[{}CUDA kernel {}, {}, {}]\n", lead, focus.kernel.number.value_or(0), kernel_text(focus.kernel),
                     thread_text(focus.focus));
}

std::string details_text(const api::Focus& focus) {
  return (focus.source ? text_of(*focus.source) : "") +
         (focus.displays ? text_of(api::UseDisplays(), {*focus.displays}) : "");
}

std::string text_of(const api::Selection& selection) {
  if (selection.switched) {
    return focus_text(selection, "Switching focus to ") + (selection.place ? call_text(selection) + '\n' : "") +
           details_text(selection);
  }
  using enum api::Axis;
  std::vector<std::string> parts;
  for (const api::Axis axis : selection.asked.empty() ? std::vector{kKernel, kBlock, kThread} : selection.asked) {
    parts.push_back(name_of(axis) + ' ' + coordinate_text(selection, axis));
  }
  return comma_list(parts) + '\n';
}

std::string text_of(const api::SelectedFrame& selected) {
  return frame_text(selected.frame) + (selected.source ? text_of(*selected.source) : "");
}

std::string text_of(const api::Backtrace& backtrace) {
  std::string text;
  for (const api::Frame& frame : backtrace.frames) text += frame_text(frame);
  if (backtrace.more) return text + "(More stack frames follow...)\n";
  return backtrace.cut_short ? fmt::format("{}Backtrace stopped: {}\n", text, *backtrace.cut_short) : text;
}

std::string groups_text(const api::Shortened<api::ThreadGroup>& groups, const char* heading, bool with_awaited) {
  Rows rows{{"", "Count", heading, "Where", "Blocks", "Threads", with_awaited ? "Waiting for" : ""}};
  for (const api::ThreadGroup& group : groups.items) {
    std::vector<std::string> lead{group.in_focus ? "*" : "", std::to_string(group.threads), name_of(group.state),
                                  place_text(group.place, true)};
    for (const api::ThreadRange& range : group.ranges.items) {
      std::vector<std::string>& row = rows.emplace_back(std::exchange(lead, {"", "", "", ""}));
      row.insert(row.end(), {range_text(range.blocks), ranges_text(range.threads)});
      if (with_awaited) row.push_back(awaited_text(group, range));
    }
    if (const size_t more = group.ranges.left_out()) rows.push_back({"", "", "", "", fmt::format("and {} more", more)});
  }
  if (groups.left_out() == 0) return columns(rows);
  return fmt::format("{}And {}. Add \"all\" to see them.\n", columns(rows),
                     counted(groups.left_out(), "smaller group"));
}

std::string text_of(const api::ListThreads& request, const api::ThreadGroups& list) {
  if (request.waiting) {
    return list.threads == 0 ? "No thread waits at a barrier.\n" : groups_text(list.groups, "Waits at", true);
  }
  return fmt::format("{}{} in {}.\n", groups_text(list.groups, "State", false), counted(list.threads, "saved thread"),
                     counted(list.groups.count, "group"));
}

std::string text_of(const api::Blocks& blocks) {
  Rows rows{{"State", "Count", "Blocks"}};
  for (const api::BlockGroup& each : blocks.states) {
    rows.push_back({name_of(each.state), std::to_string(each.blocks), ranges_text(each.ranges)});
  }
  return columns(rows);
}

std::string text_of(const api::Warps& list) {
  Rows rows{{"", "Warp", "Active lanes", "Divergent lanes", "State", "First active thread", "Where"}};
  for (const api::Warp& warp : list.warps) {
    rows.push_back({warp.in_focus ? "*" : "", std::to_string(warp.warp), fmt::format("{:#010x}", warp.active),
                    fmt::format("{:#010x}", warp.divergent), name_of(warp.state),
                    warp.first_active ? coordinates_text(*warp.first_active) : "",
                    warp.place ? place_text(*warp.place, true) : ""});
  }
  return fmt::format("Block {}\n{}", coordinates_text(list.block), columns(rows));
}

}  // namespace warpstop::commands
