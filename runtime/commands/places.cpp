#include "runtime/commands/places.h"

#include <nlohmann/json.hpp>

#include "runtime/commands/frame_arguments.h"
#include "runtime/commands/table.h"
#include "runtime/commands/text.h"
#include "runtime/symbols/names.h"
#include "support/text.h"

namespace warpstop::commands {
namespace {

std::string place_name(const Json& place, bool with_pc) {
  return styled(Style::kFunction, printable(place.value(with_pc || !place.contains("line") ? "pc" : "function", "")));
}

std::string at_line(const Json& place) { return place.contains("line") ? " at " + line_text(place) : ""; }

}  // namespace

Json coordinates_data(Dim3 at) { return {at.x, at.y, at.z}; }

std::string coordinates_text(const Json& at) {
  return fmt::format("({},{},{})", at[0].get<uint32_t>(), at[1].get<uint32_t>(), at[2].get<uint32_t>());
}

Json thread_data(const LaunchShape& shape, ThreadId id) {
  return {{"block", coordinates_data(shape.grid.unflatten(id.block))},
          {"thread", coordinates_data(shape.block.unflatten(id.thread))}};
}

std::string thread_text(const Json& thread) {
  return fmt::format("block {}, thread {}", coordinates_text(thread["block"]), coordinates_text(thread["thread"]));
}

Json place_data(const symbols::Symbols& symbols, symbols::Scope scope) {
  const std::vector<symbols::SourceFrame> frames = symbols.frames_at(scope.address);
  const symbols::SourceFrame& frame = frames[std::min<size_t>(scope.inline_level, frames.size() - 1)];
  Json place{{"pc", symbols.describe(scope.address)}, {"function", frame.function}};
  if (frame.line) {
    place.update(
        {{"file", frame.line->file.base_name()}, {"path", frame.line->file.path}, {"line", frame.line->number}});
  }
  return place;
}

std::string line_text(const Json& place) {
  if (!place.contains("line")) return "";
  return fmt::format("{}:{}", styled(Style::kFile, printable(place.value("file", ""))), place.value("line", 0U));
}

std::string place_text(const Json& place, bool with_pc) { return place_name(place, with_pc) + at_line(place); }

Json kernel_data(const device::Launch& launch) {
  return {{"name", symbols::FunctionName::of(launch.kernel).qualified},
          {"symbol", launch.kernel},
          {"grid", coordinates_data(launch.shape.grid)},
          {"block", coordinates_data(launch.shape.block)}};
}

std::string kernel_text(const Json& kernel) {
  return fmt::format("{}<<<{},{}>>>", styled(Style::kFunction, printable(kernel.value("name", ""))),
                     coordinates_text(kernel["grid"]), coordinates_text(kernel["block"]));
}

const char* focus_mark(const Json& row) { return row.value("in_focus", false) ? "*" : ""; }

Json focus_data(Session& session) {
  control::Target& target = session.target();
  Json data{{"kernel", kernel_data(target.launch())}, {"focus", thread_data(target.launch().shape, target.focus())}};
  data["kernel"]["number"] = target.number();
  data["focus"].update({{"warp", target.focus().warp()}, {"lane", target.focus().lane()}});
  // Damaged debug information must not hide the stop itself.
  const auto add = [&](std::string_view key, const auto& gather) {
    try {
      if (Json part = gather(); !part.is_null()) data[std::string(key)] = std::move(part);
    } catch (const Error&) {
    }
  };
  add("place", [&] { return place_data(target.symbols(), target.frame().scope); });
  add("arguments", [&] { return selected_arguments(session); });
  for (const StopDetail& detail : command_table().stop_details()) {
    add(detail.key, [&] { return detail.gather(session); });
  }
  return data;
}

std::string focus_text(const Json& focus, std::string_view lead) {
  return fmt::format("[{}CUDA kernel {}, {}, {}]\n", lead, focus["kernel"].value("number", uint64_t{0}),
                     kernel_text(focus["kernel"]), thread_text(focus["focus"]));
}

std::string call_text(const Json& focus) {
  const Json& place = focus["place"];
  if (!focus.contains("arguments")) return place_text(place);
  return fmt::format("{} ({}){}", place_name(place, false), arguments_text(focus["arguments"]), at_line(place));
}

std::string stop_details_text(const Json& focus) {
  std::string text;
  for (const StopDetail& detail : command_table().stop_details()) {
    if (const auto part = focus.find(detail.key); part != focus.end()) text += detail.render(*part);
  }
  return text;
}

}  // namespace warpstop::commands
