// The commands that list threads and frames, and move the focus among them.
#include "runtime/commands/parse/arguments.h"
#include "runtime/commands/parse/table.h"
#include "support/words.h"

namespace warpstop::commands {
namespace {

api::Request parse_cuda(std::string_view arguments) {
  api::SelectThread request;
  for (auto& [name, numbers] : parse_focus(arguments, names_of(api::Axis()))) {
    request.coordinates.push_back({api::named<api::Axis>(name).value_or(api::Axis()), std::move(numbers)});
  }
  return request;
}

api::ListThreads parse_listing(std::string_view arguments, const std::vector<std::string>& names,
                               bool waiting = false) {
  api::ListThreads request{.waiting = waiting};
  for (auto& [name, numbers] : parse_focus(arguments, names)) {
    if (name == "all") request.all = true;
    if (name == "block") request.block = std::move(numbers);
  }
  return request;
}

api::Request parse_lanes(std::string_view arguments) {
  api::ListLanes request;
  for (auto& [name, numbers] : parse_focus(arguments, {"block", "warp"})) {
    if (name == "warp" && numbers.size() != 1) throw Error("A warp has one number.");
    if (name == "warp") request.warp = numbers[0];
    if (name == "block") request.block = std::move(numbers);
  }
  return request;
}

/// A whole number with an optional minus sign; 1 if there is none.
int64_t parse_frame_count(std::string_view text) {
  if (text.empty()) return 1;
  const bool negative = text.starts_with('-');
  const auto count = static_cast<int64_t>(parse_number(text.substr(negative ? 1 : 0), "A number of frames"));
  return negative ? -count : count;
}

api::Request parse_backtrace(std::string_view arguments) {
  api::ListFrames request;
  while (!arguments.empty()) {
    const std::string_view word = take_word(arguments);
    if (word == "full" || word == "-full") {
      request.locals = true;
    } else if (std::exchange(request.count, parse_frame_count(word))) {
      throw Error("Usage: backtrace [full] [COUNT].");
    }
  }
  return request;
}

api::Request parse_frame(std::string_view level) {
  return level.empty() ? api::SelectFrame{} : api::SelectFrame{parse_number(level, "A frame's level")};
}

}  // namespace

void add_thread_commands(Table& table) {
  table.topic = "Threads";
  table.add(
      {.name = "cuda",
       .usage = "[device [N]] [kernel [N]] [block [X,Y,Z]] [thread [X,Y,Z]] [warp [N]] [lane [N]]",
       .summary = "Show or change the thread in focus.",
       .help =
           "With numbers it switches to that thread, which must be saved; with none it shows the coordinates that\n"
           "are named. `1,0,0` and `(1,0,0)` are the same, and coordinates that are left out stay as they are.\n"
           "Each GPU has a stop of its own: `device` and `kernel` switch to another, and `continue` resumes that one.",
       .parse = parse_cuda,
       .keywords = names_of(api::Axis()),
       .numbers = kEveryArgument});
  table.add({.name = "info cuda devices",
             .summary = "List the devices that have run a debugged kernel.",
             .request = api::ListDevices{}});
  table.add({.name = "info cuda kernels",
             .summary = "List the launches that are being debugged.",
             .request = api::ListKernels{}});
  table.add({.name = "info cuda blocks",
             .usage = "[all]",
             .summary = "Tell the finished, saved and not started blocks apart.",
             .help = "Only saved blocks can be inspected. `all` shows every range, here and below.",
             .parse = [](auto text) { return api::ListBlocks{parse_listing(text, {"all"}).all}; }});
  table.add({.name = "info cuda warps",
             .usage = "[block X,Y,Z]",
             .summary = "List the warps of a block, with their active and divergent lanes.",
             .parse = [](auto text) { return api::ListWarps{parse_listing(text, {"block"}).block}; }});
  table.add({.name = "info cuda lanes",
             .usage = "[block X,Y,Z] [warp N]",
             .summary = "List the lanes of the warp in focus, or of another.",
             .help = "A warp's number counts within its block. The slot that it had on the GPU is not known.",
             .parse = parse_lanes});
  table.add({.name = "info cuda sms",
             .summary = "Show how many SMs the device has. A stopped kernel is on none of them.",
             .request = api::CountMultiprocessors{}});
  table.add({.name = "info cuda threads",
             .aliases = {"info threads"},
             .usage = "[block X,Y,Z] [all]",
             .summary = "Group the saved threads by where they are.",
             .help = "A thread is `stopped` at a breakpoint or by a step, or it is `ready` to run, or it waits: at a\n"
                     "`block barrier`, at a `warp sync`, or for `convergence` with lanes that took another path.",
             .parse = [](auto text) {
               return parse_listing(text, {"block", "all"});
             }});
  table.add({.name = "info cuda barriers",
             .usage = "[block X,Y,Z] [all]",
             .summary = "Show which threads wait, where, and for which others.",
             .help = "At a counted barrier or a warp sync, it shows all the threads that could still come. At an\n"
                     "mbarrier, it shows how many arrivals and bytes are missing.",
             .parse = [](auto text) {
               return parse_listing(text, {"block", "all"}, /*waiting=*/true);
             }});

  table.topic = "Frames";
  table.add({.name = "backtrace",
             .aliases = {"bt", "where", "info stack"},
             .usage = "[full] [COUNT]",
             .summary = "Show the calls that the thread in focus is in, inlined ones too.",
             .help =
                 "With a COUNT, only that many of the innermost frames; with -COUNT, of the outermost. `full` adds\n"
                 "local variables. An argument that is large is shown as `...`. At most 10,000 frames are found.",
             .parse = parse_backtrace});
  table.add({.name = "backtrace host",
             .aliases = {"bt host", "where host"},
             .summary = "Show the C++ and Python calls that launched the kernel.",
             .help = "For a node of a graph they are those of its capture. C++ frames have lines if their code was\n"
                     "compiled with -g.",
             .request = api::ListHostFrames{}});
  table.add({.name = "frame",
             .aliases = {"f"},
             .usage = "[LEVEL]",
             .summary = "Select a frame, or show the selected one.",
             .help =
                 "Variables, registers, `list` and `finish` go by the selected frame. Each stop and each change of\n"
                 "focus selects frame 0.",
             .parse = parse_frame,
             .numbers = 1});
  table.add({.name = "up",
             .usage = "[COUNT]",
             .summary = "Select the frame that called this one.",
             .repeat = Repeat::kSame,
             .parse = [](auto count) { return api::SelectFrame{.outwards = parse_frame_count(count)}; },
             .numbers = 1});
  table.add({.name = "down",
             .usage = "[COUNT]",
             .summary = "Select the frame that this one called.",
             .repeat = Repeat::kSame,
             .parse = [](auto count) { return api::SelectFrame{.outwards = -parse_frame_count(count)}; },
             .numbers = 1});
}

}  // namespace warpstop::commands
