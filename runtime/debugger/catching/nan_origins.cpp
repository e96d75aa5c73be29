#include "runtime/debugger/catching/nan_origins.h"

#include <algorithm>

#include "runtime/debugger/catching/own_frame.h"
#include "runtime/debugger/catching/thread_access.h"
#include "runtime/replay/block_rerun.h"
#include "support/exceptions.h"

namespace warpstop::debugger {
namespace {

using rewrite::FloatField;
using rewrite::KernelOffset;

bool is_global(const rewrite::AccessSite& site, uint64_t address, const state::Windows& windows) {
  if (site.access.space != sass::Access::Space::kGeneric) return !site.access.is_narrow();
  return address - windows.local >= state::Windows::kSize && address - windows.shared >= state::Windows::kSize;
}

bool is_within(rewrite::Reach reach, ThreadId one, ThreadId other) {
  if (reach == rewrite::Reach::kBlock) return true;
  return reach == rewrite::Reach::kWarp ? one.block == other.block && one.warp() == other.warp() : one == other;
}

class OriginRerun {
 public:
  OriginRerun(const OriginSearch& search, const std::vector<BadStore>& wanted)
      : search_(search), rerun_(search.target.execution(), wanted.front().thread.block) {
    for (const BadStore& each : wanted) waiting_.emplace(each.thread, &each);
    const std::vector all(search.store.floats.size(), search.store.checked_kinds());
    add_trap({search.store.site.offset}, rewrite::stores_non_finite(search.store, all));
    trap_operations();
    trap_loads();
  }

  /// Each stop also costs the host about as much as these many instructions.
  uint64_t cost() const { return rerun_.instructions() + 5000 * stops_; }

  std::map<ThreadId, NanOrigins> run() {
    const auto too_long = [&] { return cost() > OriginSearch::kMostInstructions; };
    for (; !waiting_.empty(); ++stops_) {
      if (too_long()) throw Error("it takes too long there");
      const preempt::Outcome outcome = rerun_.execution().run(plan_, too_long);
      if (outcome.finished) break;
      const device::Launch& launch = rerun_.execution().launch();
      expression::Spaces spaces(rerun_.execution().stop(), *launch.device, *launch.module);
      // What other threads have stopped for has not happened yet, so it cannot have reached the store.
      for (const preempt::Hit& hit : outcome.hits) {
        if (hit.trap == 0) arrive(hit.thread, spaces);
      }
      for (const preempt::Hit& hit : outcome.hits) {
        if (hit.trap != 0 && !hit.undecided) note(watched_[hit.trap], hit.thread, spaces);
      }
    }
    return std::move(found_);
  }

 private:
  struct Watched {
    KernelOffset offset = 0;
    size_t site = 0;                 ///< among those of the faults
    std::vector<FloatField> fields;  ///< of a load
    bool shared = false;
  };
  /// Of each thread, only the last time counts. An earlier one belongs to an earlier trip of a loop.
  struct Event {
    KernelOffset offset = 0;
    FloatField field;
    ThreadId thread;
    cubin::CodeAddress caller;

    auto operator<=>(const Event&) const = default;
  };

  void add_trap(Watched watched, std::optional<rewrite::Condition> condition) {
    plan_.traps.push_back({search_.target.code().address_at(watched.offset), std::move(condition)});
    watched_.push_back(std::move(watched));
  }

  void trap_operations() {
    std::vector<rewrite::GuardedSite> sites = search_.faults.sites().sites;
    for (size_t i = 0; i < sites.size(); ++i) {
      const auto has_it = [&](const rewrite::Sources& sources) { return sources.operations.contains(sites[i].offset); };
      if (std::ranges::any_of(search_.sources, has_it)) add_trap({sites[i].offset, i}, std::move(sites[i].condition));
    }
  }

  void trap_loads() {
    std::map<KernelOffset, Watched> loads;
    for (const rewrite::Sources& sources : search_.sources) {
      for (const auto& [load, way] : sources.loads) {
        Watched& watched =
            loads.try_emplace(load.first, Watched{.offset = load.first, .shared = way.shared}).first->second;
        if (std::ranges::count(watched.fields, load.second) == 0) watched.fields.push_back(load.second);
      }
    }
    for (const auto& [offset, watched] : loads) {
      const rewrite::AccessSite* site = search_.flow.access_at(offset);
      if (site != nullptr) add_trap(watched, rewrite::loads_non_finite(*site, watched.fields, watched.shared));
    }
  }

  void record(KernelOffset offset, FloatField field, NanOrigin origin) {
    origin.scope = programs_frame(search_.target.symbols(), rerun_.execution().stop(), origin.thread).second.scope;
    const Event event{offset, field, origin.thread, origin.scope.address};
    events_.insert_or_assign(event, std::pair(stops_, std::move(origin)));
  }

  void note(const Watched& watched, ThreadId thread, expression::Spaces& spaces) {
    if (!watched.fields.empty()) return note_load(watched, thread, spaces);
    const std::tuple visit(stops_, thread.block, thread.warp());
    if (search_.faults.is_of_warp(watched.site) && std::exchange(last_product_, visit) == visit) return;
    const std::optional<FloatFault> fault = search_.faults.find(watched.site, thread, spaces);
    if (fault) record(watched.offset, {fault->kind}, {.kind = fault->kind, .thread = thread, .fault = fault});
  }

  void note_load(const Watched& watched, ThreadId thread, expression::Spaces& spaces) {
    const rewrite::AccessSite& site = *search_.flow.access_at(watched.offset);
    const bool shared = watched.shared;
    const uint64_t window = shared && !site.access.is_narrow() ? spaces.stop().windows.shared : 0;
    const uint64_t start = value_in(site.address, thread, spaces) - window;
    for (const FloatField& field : watched.fields) {
      NanOrigin origin{.thread = thread, .address = start + field.byte, .shared = shared};
      spaces.read(thread, shared ? expression::Space::kShared : expression::Space::kGlobal, origin.address,
                  writable_bytes_of(origin.bits).first(sass::layout_of(field.type).size));
      origin.kind = rewrite::non_finite_kind(sass::float_value(field.type, origin.bits));
      if (origin.kind != 0) record(watched.offset, field, std::move(origin));
    }
  }

  std::vector<NanOrigin> origins_for(ThreadId thread, const rewrite::Sources& sources) const {
    std::multimap<std::pair<bool, uint64_t>, NanOrigin> ordered;
    for (const auto& [event, seen] : events_) {
      const auto& [time, origin] = seen;
      const auto load = sources.loads.find({event.offset, event.field});
      const auto operation = sources.operations.find(event.offset);
      if (origin.fault ? operation == sources.operations.end() : load == sources.loads.end()) continue;
      if (!is_within(origin.fault ? operation->second : load->second.reach, thread, event.thread)) continue;
      ordered.emplace(std::pair(event.thread != thread, time), origin)->second.bounded =
          !origin.fault && load->second.bounded;
    }
    std::vector<NanOrigin> origins;
    origins.reserve(ordered.size());
    for (auto& [order, origin] : ordered) origins.push_back(std::move(origin));
    return origins;
  }

  void arrive(ThreadId thread, expression::Spaces& spaces) {
    const auto wanted = waiting_.find(thread);
    if (wanted == waiting_.end()) return;
    const BadStore now(search_.store, thread, spaces);
    if (now.address != wanted->second->address || now.kinds != wanted->second->kinds) return;
    NanOrigins& origins = found_[thread];
    for (size_t i = 0; i < now.kinds.size(); ++i)
      origins.push_back(now.kinds[i] == 0 ? std::vector<NanOrigin>() : origins_for(thread, search_.sources[i]));
    waiting_.erase(wanted);
  }

  const OriginSearch& search_;
  replay::BlockRerun rerun_;
  preempt::Plan plan_;
  std::vector<Watched> watched_;  ///< for each trap. The first is the store's
  uint64_t stops_ = 0;
  std::optional<std::tuple<uint64_t, uint64_t, uint32_t>> last_product_;
  std::map<Event, std::pair<uint64_t, NanOrigin>> events_;  ///< each with the number of its stop
  std::map<ThreadId, const BadStore*> waiting_;
  std::map<ThreadId, NanOrigins> found_;
};

}  // namespace

BadStore::BadStore(const rewrite::FloatStore& store, ThreadId id, expression::Spaces& spaces)
    : thread(id), address(value_in(store.site.address, id, spaces)) {
  const bool counts = value_in(store.site.executes, id, spaces) != 0 &&
                      (store.staged || is_global(store.site, address, spaces.stop().windows));
  const state::BlockMemory block = spaces.stop().blocks.memory(id.block);
  const auto word = [&](unsigned index) -> uint64_t {
    return store.data == sass::RZ ? 0 : block.reg(id.thread, store.data.number + index);
  };
  for (const rewrite::StoredFloat& stored : store.floats) {
    const unsigned size = sass::layout_of(stored.type).size, first = stored.byte / 4;
    bits.push_back(size == 8 ? word(first) | word(first + 1) << 32
                             : word(first) >> 8 * (stored.byte % 4) & ((uint64_t{1} << 8 * size) - 1));
    rewrite::NonFinite kind = counts ? rewrite::non_finite_kind(sass::float_value(stored.type, bits.back())) : 0;
    if (kind == rewrite::kNan && stored.mixed && !rewrite::is_usual_nan(stored.type, bits.back())) kind = 0;
    kinds.push_back(kind & store.checked_kinds());
  }
}

std::map<ThreadId, NanOrigins> OriginSearch::run(const std::vector<BadStore>& wanted, uint64_t& spent) const {
  const auto is_wgmma = [&](sass::Instruction instruction) {
    const std::optional<sass::Product> product = sass::product_of(target.code().architecture(), instruction);
    return product && product->asynchronous;
  };
  if (std::ranges::any_of(target.code().instructions(), is_wgmma)) throw Error("it has wgmma");
  OriginRerun rerun(*this, wanted);
  const OnLeaving count([&] { spent += rerun.cost(); });
  return rerun.run();
}

}  // namespace warpstop::debugger
