#include <algorithm>
#include <chrono>
#include <nlohmann/json.hpp>

#include "runtime/commands/events.h"
#include "runtime/commands/paths.h"
#include "runtime/commands/saved_report.h"
#include "runtime/commands/table.h"
#include "runtime/commands/text.h"
#include "runtime/commands/values.h"
#include "runtime/preempt/driver_state.h"
#include "runtime/replay/capture.h"
#include "runtime/snapshot/writer.h"
#include "runtime/symbols/sources.h"
#include "support/process.h"
#include "support/sizes.h"
#include "support/text.h"
#include "support/words.h"

namespace warpstop::commands {
namespace {

using snapshot::Region;

void leave_out_pointee(Session& session, std::string_view text, snapshot::Manifest& manifest) {
  const expression::Expression pointer = parse_expression(text);
  Viewpoint view(session);
  const expression::Value value = view.evaluator().address_in(pointer, view.thread(), view.frame());
  const auto region = std::ranges::upper_bound(manifest.regions, value.bits(), {}, &Region::end);
  if (region == manifest.regions.end() || region->start > value.bits() || region->kind != Region::Kind::kAllocation) {
    throw Error("{} is {:#x}, which is in no allocation.", printable(text), value.bits());
  }
  region->left_out = true;
}

/// Takes the options off the arguments, and marks what they leave out.
void take_exclusions(Session& session, std::string_view& arguments, snapshot::Manifest& manifest) {
  while (arguments.starts_with("--")) {
    const std::string_view option = take_word(arguments);
    if (option == "--exclude") {
      leave_out_pointee(session, take_path(arguments), manifest);
    } else if (option == "--exclude-over") {
      const uint64_t most = parse_size(take_word(arguments));
      for (Region& region : manifest.regions) {
        region.left_out |= region.kind == Region::Kind::kAllocation && region.size > most;
      }
    } else {
      throw Error("\"snapshot\" has no option {}. It has --exclude and --exclude-over.", printable(option));
    }
  }
}

std::filesystem::path file_named(std::string_view arguments) {
  const bool quoted = arguments.starts_with('"') || arguments.starts_with('\'');
  const std::string name = quoted ? take_path(arguments) : std::string(std::exchange(arguments, {}));
  if (name.empty() || !arguments.empty() || (!quoted && name.find(" --") != std::string::npos)) {
    throw Error("Usage: snapshot [--exclude EXPR]... [--exclude-over SIZE] FILE");
  }
  return absolute_path(expand_file_name(name));
}

/// The files that can be found, by recorded path.
std::map<std::string, std::shared_ptr<const symbols::SourceText>> source_texts(Session& session) {
  std::map<std::string, std::shared_ptr<const symbols::SourceText>> texts;
  for (const symbols::SourceFile& file : session.target().symbols().files()) {
    try {
      texts[file.path] = session.debugger().sources().read(file);
    } catch (const Error&) {  // whoever opens the snapshot can still point to it
    }
  }
  return texts;
}

/// Tells clients how far a long write has come, a few times a second.
class Progress {
 public:
  Progress(Session& session, uint64_t total) : session_(session), total_(total) {}

  void advance(uint64_t bytes) {
    using namespace std::chrono_literals;
    done_ += bytes;
    const auto now = std::chrono::steady_clock::now();
    if (now - last_ < 100ms && !(shown_ && done_ == total_)) return;
    session_.publish({make_output({{"task", "snapshot"}, {"done", done_}, {"total", total_}}, ""), "progress"});
    last_ = now;
    shown_ = true;
  }

 private:
  Session& session_;
  uint64_t total_, done_ = 0;
  std::chrono::steady_clock::time_point last_ = std::chrono::steady_clock::now();
  bool shown_ = false;
};

Json save_snapshot(Session& session, std::string_view arguments) {
  control::Target& target = session.target();
  if (target.focus_thread() == nullptr) throw Error("No thread is saved, so there is no stop to write.");
  snapshot::Manifest manifest = replay::manifest_of(target.execution());
  take_exclusions(session, arguments, manifest);
  const std::filesystem::path path = file_named(arguments);
  save_report(*session.debugger().stop_report(), manifest);
  manifest.focus = target.focus();
  manifest.frame = target.stop_frame();
  const auto texts = source_texts(session);
  for (const auto& [name, text] : texts) {
    manifest.sources.push_back(name);
    if (text->changed) manifest.changed_sources.push_back(name);
  }

  Json data{{"file", path.string()}, {"blocks", target.stop().blocks.size()}, {"left_out", Json::array()}};
  uint64_t memory = 0;
  for (const Region& region : manifest.regions) {
    if (region.left_out) data["left_out"].push_back({{"address", region.start}, {"size", region.size}});
    memory += region.left_out ? 0 : region.size;
  }
  Progress progress(session, memory);
  const auto source = [&](const std::string& name) {
    std::string text;
    for (const std::string& line : texts.at(name)->lines) text.append(line).push_back('\n');
    return text;
  };
  const auto read = [&](uint64_t address, std::span<std::byte> to) {
    if (session.interrupts_waiting > 0) throw Error("Interrupted: {} was not written.", printable(path.string()));
    target.launch().device->read(address, to);
    progress.advance(to.size());
  };
  data["size"] = snapshot::write(path, manifest, target.stop(), {source, read});
  data["memory"] = memory;
  if (const auto reason = preempt::why_immovable(target.code(), target.stop())) {
    data["cannot_continue"] = *reason;
  }
  return data;
}

std::string render_snapshot(const Json& data) {
  std::string text =
      fmt::format("Saved {} ({}): {} and {} of device memory.\n",
                  styled(Style::kFile, printable(data.value("file", ""))), size_text(data["size"].get<uint64_t>()),
                  counted(data["blocks"].get<uint64_t>(), "block"), size_text(data["memory"].get<uint64_t>()));
  uint64_t left_out = 0;
  for (const Json& each : data["left_out"]) left_out += each["size"].get<uint64_t>();
  if (left_out > 0) {
    text += fmt::format("Left out: {}, of {}.\n", counted(data["left_out"].size(), "allocation"), size_text(left_out));
  }
  if (!data.contains("cannot_continue")) return text;
  return text + fmt::format("The kernel can be inspected there but not continued, because {}.\n",
                            data.value("cannot_continue", ""));
}

}  // namespace

void add_snapshot_command(Table& table) {
  table.add({.name = "snapshot",
             .topic = Topic::kRunning,
             .usage = "[--exclude EXPR]... [--exclude-over SIZE] FILE",
             .summary = "Write this stop to a file, for `warpstop open`.",
             .help =
                 "The file holds the code, its source, all threads and all device memory. --exclude leaves out the\n"
                 "allocation that EXPR points into, and --exclude-over all that are larger than SIZE, such as 64M.\n"
                 "In FILE, %p is the process id and %r the rank. At a stop made by `set cuda break_on_launch`, the\n"
                 "file also serves as the launch before its first instruction. An existing FILE is replaced only if\n"
                 "it is a snapshot. Ctrl-C cancels the writing.",
             .run = save_snapshot,
             .render = render_snapshot});
}

}  // namespace warpstop::commands
