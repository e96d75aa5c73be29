#include <algorithm>
#include <nlohmann/json.hpp>

#include "runtime/commands/frame_arguments.h"
#include "runtime/commands/places.h"
#include "runtime/commands/source_text.h"
#include "runtime/commands/table.h"
#include "runtime/commands/text.h"
#include "runtime/commands/values.h"
#include "support/text.h"
#include "support/words.h"

namespace warpstop::commands {
namespace {

/// The focus thread's frames as users number them. As in gdb, inlined calls that it is only about to enter are left
/// out, so frame 0 is the one that the stop was reported in.
struct ShownFrames {
  explicit ShownFrames(control::Target& target) : backtrace(target.backtrace()) {
    hidden = std::min(target.stop_frame(), backtrace.frames.size() - 1);
    backtrace.frames.erase(backtrace.frames.begin(), backtrace.frames.begin() + static_cast<ptrdiff_t>(hidden));
    selected = std::min(std::max(target.selected_frame(), hidden) - hidden, size() - 1);
  }
  size_t size() const { return backtrace.frames.size(); }

  symbols::Backtrace backtrace;
  size_t hidden = 0, selected = 0;
};

Json frame_variable(Viewpoint& view, const symbols::Variable& variable, const symbols::Frame& frame, bool briefly) {
  const symbols::Type& type = *variable.type;
  const bool is_reference = type.kind == symbols::Type::Kind::kReference;
  if (briefly && !type.is_scalar() && !is_reference && type.size > sizeof(uint64_t)) {
    return {{"name", variable.name}, {"type", printable(symbols::type_name(type))}, {"value", "..."}};
  }
  expression::Format format = view.format();
  if (briefly && is_reference) format.spaces = nullptr;
  return view.describe(variable, frame, format);
}

Json frame_data(Session& session, Viewpoint& view, const ShownFrames& frames, size_t level, bool with_locals) {
  control::Target& target = session.target();
  const symbols::Frame& frame = frames.backtrace.frames[level];
  Json data = place_data(target.symbols(), frame.scope);
  data.update({{"level", level},
               {"pc", target.symbols().describe(frame.pc)},
               {"inlined", frame.inlined},
               {"arguments", Json::array()}});
  if (level + 1 == frames.size() && frames.backtrace.cut_short.empty()) data["kernel"] = kernel_data(target.launch());
  if (with_locals) data["locals"] = Json::array();
  try {
    for (const symbols::Variable& variable : target.symbols().variables_in(frame.scope)) {
      const bool is_argument = variable.role == symbols::Variable::Role::kParameter;
      if (!is_argument && !with_locals) continue;
      data[is_argument ? "arguments" : "locals"].push_back(frame_variable(view, variable, frame, is_argument));
    }
  } catch (const Error& error) {
    data["error"] = error.what();  // the frame is still worth showing
  }
  return data;
}

std::string frame_text(const Json& frame) {
  const std::string arguments = frame.contains("error") ? fmt::format("<error: {}>", frame.value("error", ""))
                                                        : arguments_text(frame["arguments"]);
  const std::string function =
      frame.contains("kernel") ? kernel_text(frame["kernel"]) : styled(Style::kFunction, frame.value("function", ""));
  const std::string line = line_text(frame);
  std::string text = fmt::format("#{:<2} {} ({}){} at {}\n", frame.value("level", 0U), function, arguments,
                                 frame.value("inlined", false) ? " [inlined]" : "",
                                 line.empty() ? styled(Style::kAddress, frame.value("pc", "")) : line);
  for (const Json& local : frame.value("locals", Json::array())) {
    text +=
        fmt::format("        {} = {}\n", styled(Style::kVariable, local.value("name", "")), local.value("value", ""));
  }
  return text;
}

/// A whole number with an optional minus sign.
int64_t parse_frame_count(std::string_view text) {
  const bool negative = text.starts_with('-');
  const auto count = static_cast<int64_t>(parse_number(text.substr(negative ? 1 : 0), "A number of frames"));
  return negative ? -count : count;
}

Json show_backtrace(Session& session, std::string_view arguments) {
  bool full = false;
  std::optional<int64_t> count;
  while (!arguments.empty()) {
    const std::string_view word = take_word(arguments);
    if (word == "full" || word == "-full") {
      full = true;
    } else if (!count) {
      count = parse_frame_count(word);
    } else {
      throw Error("Usage: backtrace [full] [COUNT].");
    }
  }
  const ShownFrames frames(session.target());
  const size_t shown = count ? std::min<size_t>(std::abs(*count), frames.size()) : frames.size();
  const size_t first = count && *count < 0 ? frames.size() - shown : 0;
  Json data{{"frames", Json::array()}, {"more", first + shown < frames.size()}};
  Viewpoint view(session);
  for (size_t level = first; level < first + shown; ++level) {
    data["frames"].push_back(frame_data(session, view, frames, level, full));
  }
  if (!frames.backtrace.cut_short.empty()) data["cut_short"] = frames.backtrace.cut_short;
  return data;
}

std::string render_backtrace(const Json& data) {
  std::string text;
  for (const Json& frame : data["frames"]) text += frame_text(frame);
  if (data.value("more", false)) return text + "(More stack frames follow...)\n";
  return data.contains("cut_short") ? fmt::format("{}Backtrace stopped: {}\n", text, data.value("cut_short", ""))
                                    : text;
}

Json go_to_frame(Session& session, const ShownFrames& frames, size_t level) {
  session.target().select_frame(frames.hidden + level);
  Viewpoint view(session);
  Json data{{"frame", frame_data(session, view, frames, level, false)}};
  if (Json source = visit_selected_line(session); !source.is_null()) data["source"] = std::move(source);
  return data;
}

Json select_frame(Session& session, std::string_view arguments) {
  const ShownFrames frames(session.target());
  const size_t level = arguments.empty() ? frames.selected : parse_number(arguments, "A frame's level");
  if (level >= frames.size()) throw Error("No frame at level {}: the outermost is {}.", level, frames.size() - 1);
  return go_to_frame(session, frames, level);
}

/// As in gdb, a count that is too large goes as far as it can, but going nowhere is an error.
Json move_outwards(Session& session, int64_t steps) {
  const ShownFrames frames(session.target());
  const auto from = static_cast<int64_t>(frames.selected);
  const int64_t to = std::clamp<int64_t>(from + steps, 0, static_cast<int64_t>(frames.size()) - 1);
  if (to == from && steps > 0) throw Error("Initial frame selected; you can't go up.");
  if (to == from && steps < 0) throw Error("Bottom (innermost) frame selected; you can't go down.");
  return go_to_frame(session, frames, to);
}

Json move_up(Session& session, std::string_view arguments) {
  return move_outwards(session, arguments.empty() ? 1 : parse_frame_count(arguments));
}

Json move_down(Session& session, std::string_view arguments) {
  return move_outwards(session, arguments.empty() ? -1 : -parse_frame_count(arguments));
}

std::string render_selected_frame(const Json& data) {
  return frame_text(data["frame"]) + (data.contains("source") ? source_line_text(data["source"]) : "");
}

}  // namespace

Json selected_arguments(Session& session) {
  Viewpoint view(session);
  Json arguments = Json::array();
  for (const symbols::Variable& variable : session.target().symbols().variables_in(view.frame().scope)) {
    if (variable.role != symbols::Variable::Role::kParameter) continue;
    arguments.push_back(frame_variable(view, variable, view.frame(), true));
  }
  return arguments;
}

std::string arguments_text(const Json& arguments) {
  std::string text;
  for (const Json& argument : arguments) {
    text += fmt::format("{}{}={}", text.empty() ? "" : ", ", styled(Style::kVariable, argument.value("name", "")),
                        argument.contains("unavailable") ? "<unavailable>" : argument.value("value", ""));
  }
  return text;
}

void add_frame_commands(Table& table) {
  table.add({.name = "backtrace",
             .aliases = {"bt", "where", "info stack"},
             .topic = Topic::kFrames,
             .usage = "[full] [COUNT]",
             .summary = "Show the calls that the thread in focus is in, inlined ones too.",
             .help =
                 "With a COUNT, only that many of the innermost frames; with -COUNT, of the outermost. `full` adds\n"
                 "local variables. An argument that is large is shown as `...`. At most 10,000 frames are found.",
             .run = show_backtrace,
             .render = render_backtrace});
  table.add({.name = "frame",
             .aliases = {"f"},
             .topic = Topic::kFrames,
             .usage = "[LEVEL]",
             .summary = "Select a frame, or show the selected one.",
             .help =
                 "Variables, registers, `list` and `finish` go by the selected frame. Each stop and each change of\n"
                 "focus selects frame 0.",
             .run = select_frame,
             .render = render_selected_frame});
  table.add({.name = "up",
             .topic = Topic::kFrames,
             .usage = "[COUNT]",
             .summary = "Select the frame that called this one.",
             .repeat = Repeat::kSame,
             .run = move_up,
             .render = render_selected_frame});
  table.add({.name = "down",
             .topic = Topic::kFrames,
             .usage = "[COUNT]",
             .summary = "Select the frame that this one called.",
             .repeat = Repeat::kSame,
             .run = move_down,
             .render = render_selected_frame});
}

}  // namespace warpstop::commands
