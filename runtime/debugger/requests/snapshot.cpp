#include <algorithm>

#include "runtime/debugger/history/saved_stop.h"
#include "runtime/debugger/origin/reach.h"
#include "runtime/debugger/origin/saved_origin.h"
#include "runtime/debugger/requests/requests.h"
#include "runtime/debugger/requests/viewpoint.h"
#include "runtime/preempt/driver_state.h"
#include "runtime/replay/capture.h"
#include "runtime/snapshot/writer.h"
#include "support/files.h"
#include "support/process.h"
#include "support/text.h"
#include "support/words.h"

namespace warpstop::debugger {
namespace {

using SourceTexts = std::map<std::string, std::shared_ptr<const symbols::SourceText>>;

void mark_left_out(Session& session, const api::SaveSnapshot& request, std::vector<snapshot::Region>& regions) {
  for (const std::string& pointer : request.exclude) {
    const uint64_t address = Viewpoint(session).address_in(pointer).bits();
    const auto region = std::ranges::upper_bound(regions, address, {}, &snapshot::Region::end);
    if (region == regions.end() || region->start > address || region->kind != snapshot::Region::Kind::kAllocation) {
      throw Error("{} is {:#x}, which is in no allocation.", printable(pointer), address);
    }
    region->left_out = true;
  }
  for (snapshot::Region& region : regions) {
    region.left_out |=
        region.kind == snapshot::Region::Kind::kAllocation && region.size > request.exclude_over.value_or(UINT64_MAX);
  }
}

void throw_if_interrupted(const Session& session, const std::string& file) {
  if (session.interrupts_waiting == 0) return;
  throw api::Failure(api::ErrorKind::kInterrupted, "Interrupted: {} was not written.", printable(file));
}

/// Returns whether it has left any out. A little is kept, since the search may miss a pointer.
bool leave_out_unreachable(Session& session, const std::string& file, std::vector<snapshot::Region>& regions) {
  constexpr uint64_t kAlwaysKept = 16 << 20;
  ReachSearch search{session.target(), {}, {}, [&] { throw_if_interrupted(session, file); }};
  std::vector<snapshot::Region*> candidates;
  uint64_t unreachable = 0;
  for (snapshot::Region& region : regions) {
    if (region.left_out) continue;
    const bool is_allocation = region.kind == snapshot::Region::Kind::kAllocation;
    (is_allocation ? search.candidates : search.roots).push_back({region.start, region.size});
    if (is_allocation) unreachable += candidates.emplace_back(&region)->size;
  }
  if (unreachable <= kAlwaysKept) return false;
  const std::vector<bool> reached = search.run();
  for (size_t i = 0; i < candidates.size(); ++i) unreachable -= reached[i] ? candidates[i]->size : 0;
  if (unreachable <= kAlwaysKept) return false;
  for (size_t i = 0; i < candidates.size(); ++i) candidates[i]->left_out = !reached[i];
  return true;
}

/// Lists the files that can be found in the manifest, and gives their texts by recorded path.
SourceTexts add_sources(Session& session, snapshot::Manifest& manifest) {
  SourceTexts texts;
  const symbols::Symbols& known = session.target().symbols();
  for (const symbols::SourceFile& file : known.files()) {
    try {
      texts[file.path] = session.modules.sources->read(file);
    } catch (const Error&) {  // whoever opens the snapshot can still point to it
    }
  }
  for (const auto& [name, text] : known.compiler_files(known.cubin().kernel(session.target().stop().kernel).section)) {
    const std::vector<std::string_view> lines = split(text, '\n');
    texts[name] = std::make_shared<symbols::SourceText>(symbols::SourceText{name, {lines.begin(), lines.end()}});
  }
  for (const auto& [name, text] : texts) {
    manifest.sources.push_back(name);
    if (text->changed) manifest.changed_sources.push_back(name);
  }
  return texts;
}

/// Gives the file's size. Clients are told how far it has come, a few times a second.
uint64_t write_snapshot(Session& session, snapshot::Manifest& manifest, const api::Snapshot& saved) {
  using namespace std::chrono_literals;
  const SourceTexts texts = add_sources(session, manifest);
  const auto source = [&](const std::string& name) {
    std::string text;
    for (const std::string& line : texts.at(name)->lines) text.append(line).push_back('\n');
    return text;
  };
  api::Progress progress{"snapshot", 0, saved.memory};
  const auto start = std::chrono::steady_clock::now();
  auto last = start;
  const auto read = [&](uint64_t address, std::span<std::byte> to) {
    throw_if_interrupted(session, saved.file);
    session.target().launch().device->read(address, to);
    progress.done += to.size();
    if (std::chrono::steady_clock::now() - last < 100ms && (last == start || progress.done < progress.total)) return;
    session.reporter.publish(progress);
    last = std::chrono::steady_clock::now();
  };
  return snapshot::write(saved.file, manifest, session.target().stop(), {source, read});
}

}  // namespace

api::Snapshot serve(Session& session, const api::SaveSnapshot& request) {
  Target& target = session.target();
  if (target.focus_thread() == nullptr) throw Error("No thread is saved, so there is no stop to write.");
  snapshot::Manifest manifest = replay::manifest_of(target.execution());
  mark_left_out(session, request, manifest.regions);
  save_report(session.stops.stopped().stop.value(), manifest);
  save_origin(target, manifest);
  manifest.focus = target.focus();
  manifest.frame = target.stop_frame();

  api::Snapshot saved{.file = absolute_path(expand_file_name(request.file)), .blocks = target.stop().blocks.size()};
  saved.only_reachable = !request.all && leave_out_unreachable(session, saved.file, manifest.regions);
  for (const snapshot::Region& region : manifest.regions) {
    if (region.left_out) saved.left_out.push_back({region.start, region.size});
    saved.memory += region.left_out ? 0 : region.size;
  }
  saved.size = write_snapshot(session, manifest, saved);
  saved.cannot_continue = preempt::why_immovable(target.code(), target.stop());
  return saved;
}

}  // namespace warpstop::debugger
