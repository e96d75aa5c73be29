#include "tools/cli/findings/bug_list.h"

#include <algorithm>

namespace warpstop::cli {
namespace {

/// What makes two sightings one finding. Either side of a race or of a mismatched sync can be the one that stops.
std::string identity_of(const api::Sighting& seen, const api::Kernel& kernel) {
  using enum api::CatchKind;
  const api::Finding& caught = seen.caught;
  if (caught.kind == kHang) return kernel.symbol;
  // Without lines, each instruction of an unrolled product would be a finding of its own.
  if (caught.kind == kNan && !seen.place.line) return seen.place.function;
  std::set<std::string> places{location_of(seen.place).text()};
  if (caught.kind == kMemory || caught.kind == kUnwritten) {
    return fmt::format("{} {} {}", *places.begin(), caught.access.value_or(""), caught.space.value_or(""));
  }
  for (const api::Related& other : caught.related.value_or(std::vector<api::Related>())) {
    places.insert(location_of(other.place).text());
  }
  std::string identity;
  for (const std::string& place : places) identity += place + '\n';
  return identity;
}

/// Empty if the source is not to be had.
std::vector<api::SourceLine> lines_around(const api::Call& call, const api::Place& place, int64_t context) {
  if (!place.line) return {};
  api::Location first = location_of(place), last = first;
  first.number = std::max<int64_t>(first.number - context, 1);
  last.number += context;
  const api::Reply reply = call(api::ListSource{api::ListedLines::kRange, first, last});
  const auto* listing = reply.as<api::Listing>();
  return listing != nullptr && !listing->warning ? listing->lines : std::vector<api::SourceLine>();
}

/// Each is named once, however deep a recursion is.
std::vector<api::Place> callers_of(const api::Call& call, const api::Sighting& seen) {
  const api::Reply reply = call(api::ListFrames{.scope = {api::Thread{seen.block, seen.thread}}});
  const auto* backtrace = reply.as<api::Backtrace>();
  if (backtrace == nullptr) return {};
  std::vector<api::Place> callers;
  std::set<std::string> named{location_of(seen.place).text()};
  bool outside = false;
  for (const api::Place& frame : backtrace->frames) {
    if (outside && named.insert(location_of(frame).text()).second) callers.push_back(frame);
    outside |= frame.function == seen.place.function;
  }
  return callers;
}

Bug first_seen(const api::Call& call, const api::Sighting& seen, BugKind kind) {
  Bug bug{.kind = kind, .message = seen.caught.message, .advice = seen.caught.advice, .caught = seen.caught};
  bug.places.push_back({seen.place, {}, api::Thread{seen.block, seen.thread}, lines_around(call, seen.place, 1)});
  for (const api::Related& other : seen.caught.related.value_or(std::vector<api::Related>())) {
    bug.places.push_back({other.place, other.role, other.by, lines_around(call, other.place, 0)});
  }
  bug.callers = callers_of(call, seen);
  return bug;
}

}  // namespace

BugList::Entry& BugList::insert(Bug bug, const std::string& key, std::optional<unsigned> rank) {
  bug.rank = rank;
  bug.suppressed_by = suppressions_.find(bug);
  bug.may_follow = change_;
  return *(by_key_[key] = &entries_.emplace_back(Entry{std::move(bug), key}));
}

BugList::Entry& BugList::add(const api::Call& call, const api::Sighting& seen, const api::Kernel& kernel,
                             LaunchKey launch, std::optional<unsigned> rank) {
  const BugKind kind = api::named<BugKind>(name_of(seen.caught.kind)).value();
  const std::string key = name_of(kind) + identity_of(seen, kernel);
  const auto known = by_key_.find(key);
  Entry* entry = known != by_key_.end() ? known->second : nullptr;
  // An entry that names a kernel or a caller says nothing of the same line in another.
  if (entry == nullptr || entry->bug.suppressed_by) {
    Bug bug = first_seen(call, seen, kind);
    bug.kernels = {kernel};
    if (entry == nullptr || !suppressions_.find(bug)) entry = &insert(std::move(bug), key, rank);
  }
  Bug& bug = entry->bug;
  if (std::ranges::count(bug.kernels, kernel.symbol, &api::Kernel::symbol) == 0) bug.kernels.push_back(kernel);
  entry->launches.insert(launch);
  bug.launches = entry->launches.size();
  bug.count += seen.threads;
  add_rank(bug.ranks, rank);
  return *entry;
}

BugList::Entry& BugList::add(Bug bug, const std::string& identity, std::optional<unsigned> rank) {
  const std::string key = name_of(bug.kind) + identity;
  Entry& entry = by_key_.contains(key) ? *by_key_.at(key) : insert(std::move(bug), key, rank);
  add_rank(entry.bug.ranks, rank);
  entry.bug.launches = ++entry.bug.count;
  return entry;
}

size_t BugList::unsuppressed() const {
  return std::ranges::count_if(entries_, [](const Entry& entry) { return !entry.bug.suppressed_by; });
}

}  // namespace warpstop::cli
