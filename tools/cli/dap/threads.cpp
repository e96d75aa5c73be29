#include "tools/cli/dap/threads.h"

#include <algorithm>

#include "runtime/commands/places.h"
#include "runtime/commands/text.h"

namespace warpstop::cli::dap {

int64_t Threads::id_of(const Json& block, const Json& thread) {
  const Json wanted{{"block", block}, {"thread", thread}};
  const auto index = std::ranges::find(threads_, wanted) - threads_.begin();
  if (index == std::ssize(threads_)) threads_.push_back(wanted);
  return kFirstThread + index;
}

int64_t Threads::show_focus() {
  const Json focus = debuggee_.ask("cuda").at("focus");
  note_selection(id_of(focus.at("block"), focus.at("thread")));
  if (std::ranges::count(shown_, selected_) == 0) shown_.push_back(selected_);
  return selected_;
}

void Threads::forget_stop() {
  shown_.clear();
  backtraces_.clear();
  frames_.clear();
}

void Threads::move_focus(int64_t id) {
  if (!stopped()) throw Error("No kernel is stopped.");
  if (id < kFirstThread || id - kFirstThread >= std::ssize(threads_)) throw Error("There is no thread {}.", id);
  if (id == selected_) return;
  debuggee_.ask("cuda " + commands::thread_text(threads_[id - kFirstThread]));
  note_selection(id);
}

void Threads::note_selection(int64_t id) {
  selected_ = id;
  const Json frames = debuggee_.ask("backtrace").at("frames");
  depth_ = frames.size();
  backtraces_.try_emplace(id, frames);
}

const Json& Threads::frames_of(int64_t id) {
  if (!backtraces_.contains(id)) move_focus(id);
  return backtraces_.at(id);
}

void Threads::select_thread(int64_t id) {
  move_focus(id);
  debuggee_.ask(fmt::format("frame {}", depth_ - std::min(depth_, frames_of(id).size())));
}

void Threads::select_frame(int64_t id) {
  const auto frame = frames_.find(id);
  if (frame == frames_.end()) throw Error("Frame {} is not one of the present stop.", id);
  move_focus(frame->second.thread);
  debuggee_.ask(fmt::format("frame {}", depth_ - std::min(depth_, frame->second.callers + 1)));
}

Json Threads::list(const Json&) {
  if (!stopped()) return {{"threads", Json::array({{{"id", kRunningGpu}, {"name", "GPU"}}})}};
  std::vector<std::pair<int64_t, std::string>> rows;
  rows.reserve(shown_.size());
  for (const int64_t id : shown_) rows.emplace_back(id, "");
  const Json census = debuggee_.ask("info cuda threads");
  for (const Json& group : census.at("groups").at("items")) {
    const Json& range = group.at("ranges").at("items").at(0);
    const int64_t id = id_of(range.at("blocks").at("from"), range.at("threads").at("items").at(0).at("from"));
    auto row = std::ranges::find(rows, id, &std::pair<int64_t, std::string>::first);
    if (row == rows.end()) row = rows.emplace(rows.end(), id, "");
    row->second =
        fmt::format(": first of {} ({}) in {}", commands::counted(group.at("threads"), "thread"),
                    group.value("state", ""), commands::without_styles(commands::place_text(group.at("place"))));
  }
  Json threads = Json::array();
  for (const auto& [id, group] : rows)
    threads.push_back({{"id", id}, {"name", commands::thread_text(threads_[id - kFirstThread]) + group}});
  return {{"threads", std::move(threads)}};
}

Json Threads::stack_trace(const Json& arguments) {
  const int64_t thread = arguments.at("threadId");
  const Json all = thread == kRunningGpu ? Json::array() : frames_of(thread);
  const size_t first = arguments.value("startFrame", 0U), count = arguments.value("levels", 0U);
  Json frames = Json::array();
  for (size_t level = first; level < all.size() && (count == 0 || level < first + count); ++level) {
    const Json& frame = all[level];
    frames_[++last_frame_] = {thread, all.size() - 1 - level};
    const std::string name = frame.contains("kernel") ? commands::without_styles(commands::kernel_text(frame["kernel"]))
                                                      : frame.value("function", "");
    frames.push_back({{"id", last_frame_},
                      {"name", name + (frame.value("inlined", false) ? " [inlined]" : "")},
                      {"line", 0},
                      {"column", 0},
                      {"instructionPointerReference", places_.instruction_reference(frame.at("pc"))}});
    frames.back().update(places_.location(frame));
  }
  return {{"stackFrames", std::move(frames)}, {"totalFrames", all.size()}};
}

}  // namespace warpstop::cli::dap
