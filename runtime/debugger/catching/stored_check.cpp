// `catch nan stored`. The GPU looks only at stores. The host decides whether a value is there on purpose, and finds
// where it came from.

#include "runtime/debugger/catching/stored_check.h"

#include <algorithm>

#include "runtime/debugger/catching/nan_origins.h"
#include "runtime/debugger/catching/own_frame.h"
#include "runtime/debugger/describe.h"

namespace warpstop::debugger {
namespace {

using rewrite::NonFinite;

constexpr size_t kMostOriginsShown = 4;
/// After so many reruns that found only deliberate values, such values are no longer looked at.
constexpr unsigned kMostHarmlessReruns = 8;
constexpr uint64_t kMostInstructionsInAll = 10 * OriginSearch::kMostInstructions;

template <typename Test>
std::vector<NanOrigin> origins_that(const std::vector<NanOrigin>& all, Test test) {
  std::vector<NanOrigin> some;
  std::ranges::copy_if(all, std::back_inserter(some), test);
  return some;
}

/// What was copied into shared memory is seen only as it is read, so such a load counts if nothing else does.
std::vector<NanOrigin> earliest_of(const std::vector<NanOrigin>& all, NonFinite kinds) {
  std::vector<NanOrigin> some = origins_that(all, [&](const NanOrigin& origin) { return (origin.kind & kinds) != 0; });
  if (!std::ranges::all_of(some, &NanOrigin::shared))
    std::erase_if(some, [](const NanOrigin& origin) { return origin.shared; });
  return some;
}

/// Picks the origins that are to blame for a value; none if it is deliberate. `excused` says that a constant may be it.
std::optional<std::vector<NanOrigin>> culprits_among(const std::vector<NanOrigin>& all, NonFinite kind, bool excused) {
  if (kind == rewrite::kNan) {
    std::vector<NanOrigin> nans = earliest_of(all, kind);
    if (nans.empty())
      nans = origins_that(all, [](const NanOrigin& origin) { return origin.fault && origin.fault->may_be_nan; });
    return nans.empty() && excused ? std::nullopt : std::optional(std::move(nans));
  }
  const auto is_mask = [](const NanOrigin& origin) {
    return !origin.fault && (origin.bounded || origin.kind == rewrite::kMinusInfinity);
  };
  const std::vector<NanOrigin> infinities = earliest_of(all, rewrite::kInfinities);
  const std::vector<NanOrigin> suspects = origins_that(infinities, std::not_fn(is_mask));
  // A mask that has become +inf is no longer one.
  const auto explains = [&](const NanOrigin& origin) {
    return is_mask(origin) && (origin.bounded || origin.kind == kind);
  };
  if (std::ranges::count(suspects, kind, &NanOrigin::kind) != 0) return suspects;
  return excused || std::ranges::any_of(infinities, explains) ? std::nullopt : std::optional(infinities);
}

std::string origin_text(const NanOrigin& origin) {
  if (origin.fault) return fmt::format("made by {} ({})", origin.fault->doer, origin.fault->formula);
  return fmt::format("loaded from {}{:#x}", origin.shared ? "shared " : "", origin.address);
}

bool is_same_line(const api::Place& one, const api::Place& other) {
  return one.line ? one.line == other.line && one.path == other.path : one.pc == other.pc;
}

Finding finding_of(const rewrite::FloatStore& store, const BadStore& bad, size_t field) {
  const rewrite::StoredFloat& stored = store.floats[field];
  const sass::FloatLayout& layout = sass::layout_of(stored.type);
  const bool atomic = store.site.access.kind == sass::Access::Kind::kAtomic;
  Finding finding{{.kind = api::CatchKind::kNan,
                   .access = atomic ? "atomic" : "store",
                   .space = store.staged ? "shared" : "global"}};
  if (!store.staged) finding.address = api::Hex{bad.address + stored.byte};
  finding.size = layout.size;
  finding.result = kind_text(bad.kinds[field]);
  const std::string target = store.staged ? "shared memory, in a kernel whose results leave by bulk stores (TMA)"
                                          : fmt::format("{:#x}", bad.address + stored.byte);
  finding.message =
      fmt::format("{} takes the {} {} to {}.", atomic ? "An atomic" : "A store", layout.name, *finding.result, target);
  return finding;
}

class StoredCheck : public Check {
 public:
  StoredCheck(Target& target, bool infinities, StoreHabits& habits)
      : target_(target),
        wanted_(rewrite::kNan | (infinities ? rewrite::kInfinities : 0)),
        habits_(habits),
        trusted_(habits.trusted),
        faults_(target.code(), true),
        flow_(target.code(), faults_.operations()) {
    unchecked = flow_.stores().unchecked;
    for (size_t site = 0; site < flow_.stores().sites.size(); ++site) add_site(site);
  }

  bool outdated() const override { return trusted_ != habits_.trusted; }

  void begin() override {
    reruns_.clear();
    found_faulty_.clear();
    habits_.had_uniform_infinity |=
        rewrite::holds_infinity(target_.stop().parameters) || rewrite::may_have_uniform_infinity(target_.code());
  }

  bool confirms(size_t site, ThreadId thread, expression::Spaces& spaces) override {
    const BadStore bad(store(site), thread, spaces);
    for (field_ = 0; field_ < bad.kinds.size(); ++field_) {
      if ((bad.kinds[field_] & wanted_) != 0 && is_fault(site, bad, spaces)) return true;
    }
    return false;
  }

  Finding describe(size_t site, ThreadId thread, expression::Spaces& spaces) override {
    const BadStore bad(store(site), thread, spaces);
    Finding finding = finding_of(store(site), bad, field_);
    if (const std::vector<NanOrigin>* origins = origins_of(site, bad, spaces)) {
      const std::vector<NanOrigin> found = culprits(site, bad, *origins).value_or(std::vector<NanOrigin>());
      found.empty() ? name_unseen(finding, sources_of(site)[field_], *origins) : name_origins(finding, found, *origins);
    } else {
      name_sources(finding, sources_of(site)[field_]);
    }
    return finding;
  }

 private:
  const rewrite::FloatStore& store(size_t site) const { return flow_.stores().sites[site]; }

  const std::vector<rewrite::Sources>& sources_of(size_t site) {
    std::vector<rewrite::Sources>& known = sources_[site];
    while (known.size() < store(site).floats.size())
      known.push_back(flow_.sources_of(store(site), store(site).floats[known.size()]));
    return known;
  }

  /// What may be stored on purpose with no load to show it. If `blind`, there is no second run to tell more.
  NonFinite constants_in(size_t site, size_t field, bool blind = false) {
    const rewrite::StoredFloat& stored = store(site).floats[field];
    if (stored.mixed && !(blind && stored.likely)) return rewrite::kNan | rewrite::kInfinities;
    const rewrite::Sources& sources = sources_of(site)[field];
    return sources.constants | (sources.reads_uniform && habits_.had_uniform_infinity ? rewrite::kInfinities : 0);
  }
  NonFinite deliberate_in(size_t site, size_t field, bool blind = false) {
    const rewrite::Sources& sources = sources_of(site)[field];
    const NonFinite kinds = constants_in(site, field, blind) | sources.masks;
    // The parameters of cuBLAS's products hold infinite bounds, and it is their overflows that people look for.
    return blind && sources.has_product && !sources.has_pole ? kinds & ~rewrite::kPlusInfinity : kinds;
  }

  void add_site(size_t site) {
    const NonFinite kinds = wanted_ & store(site).checked_kinds();
    std::vector wanted(store(site).floats.size(), kinds);
    for (size_t i = 0; trusted_ != 0 && i < wanted.size(); ++i) wanted[i] &= ~(trusted_ & deliberate_in(site, i));
    const rewrite::KernelOffset offset = store(site).site.offset;
    if (std::ranges::count(wanted, kinds) != std::ssize(wanted)) {
      unchecked["stores, for the infinities or NaNs that they may write on purpose"].push_back(offset);
    }
    sites.push_back({offset, rewrite::stores_non_finite(store(site), wanted)});
  }

  /// The threads of a block that are about to make a store go wrong.
  std::vector<BadStore> bad_stores(size_t site, uint64_t block, expression::Spaces& spaces) const {
    const cubin::CodeAddress address = target_.code().address_at(store(site).site.offset);
    std::vector<BadStore> all;
    for (ThreadId id{block, 0}; id.thread < target_.stop().shape.block.volume(); ++id.thread) {
      const state::Thread* thread = target_.stop().find_thread(id);
      if (thread == nullptr || thread->pc != address) continue;
      BadStore bad(store(site), id, spaces);
      if (std::ranges::any_of(bad.kinds, std::identity())) all.push_back(std::move(bad));
    }
    return all;
  }

  void run_again(size_t site, uint64_t block, expression::Spaces& spaces) {
    std::map<ThreadId, NanOrigins>& origins = reruns_[{site, block}];
    try {
      if (habits_.instructions > kMostInstructionsInAll) throw Error("it has had all its time there");
      origins = OriginSearch{target_, faults_, flow_, store(site), sources_of(site)}.run(
          bad_stores(site, block, spaces), habits_.instructions);
    } catch (const Error& failure) {
      habits_.why_not_rerun = failure.what();
    }
  }

  /// Of the float in question. Null if they cannot be found.
  const std::vector<NanOrigin>* origins_of(size_t site, const BadStore& bad, expression::Spaces& spaces) {
    if (!reruns_.contains({site, bad.thread.block}) && !habits_.why_not_rerun)
      run_again(site, bad.thread.block, spaces);
    const std::map<ThreadId, NanOrigins>& of_block = reruns_[{site, bad.thread.block}];
    const auto found = of_block.find(bad.thread);
    return found == of_block.end() ? nullptr : &found->second[field_];
  }

  bool is_unusual_nan(size_t site, const BadStore& bad) const {
    return bad.kinds[field_] == rewrite::kNan &&
           !rewrite::is_usual_nan(store(site).floats[field_].type, bad.bits[field_]);
  }

  std::optional<std::vector<NanOrigin>> culprits(size_t site, const BadStore& bad, std::vector<NanOrigin> origins) {
    // What is stored just as it was loaded may be a mere copy.
    const rewrite::StoredFloat& stored = store(site).floats[field_];
    std::erase_if(origins, [&](const NanOrigin& origin) {
      return stored.mixed && !stored.likely && !origin.fault && origin.bits == bad.bits[field_];
    });
    const NonFinite kind = bad.kinds[field_];
    const rewrite::Sources& sources = sources_of(site)[field_];
    const bool may_be_power = kind == rewrite::kNan && !sources.powers.empty();
    return culprits_among(origins, kind,
                          ((constants_in(site, field_) & kind) != 0 && !may_be_power) || is_unusual_nan(site, bad));
  }

  bool is_fault(size_t site, const BadStore& bad, expression::Spaces& spaces) {
    const NonFinite kind = bad.kinds[field_];
    const bool doubtful = (deliberate_in(site, field_) & kind) != 0;
    if (!doubtful && !is_unusual_nan(site, bad)) return true;
    const bool is_known = reruns_.contains({site, bad.thread.block});
    // One block is enough to show that the store goes wrong.
    if (!is_known && found_faulty_.contains({site, kind})) return true;
    if (!is_known && doubtful && (habits_.trusted & kind) != 0) return false;
    const std::vector<NanOrigin>* origins = origins_of(site, bad, spaces);
    if (origins == nullptr ? (deliberate_in(site, field_, true) & kind) == 0
                           : culprits(site, bad, *origins).has_value()) {
      found_faulty_.emplace(site, kind);
      return true;
    }
    habits_.harmless_reruns += is_known ? 0 : 1;
    const bool has_cost_enough =
        habits_.harmless_reruns >= kMostHarmlessReruns || habits_.instructions > OriginSearch::kMostInstructions;
    if (origins == nullptr || has_cost_enough) habits_.trusted |= kind;
    return false;
  }

  /// Adds one entry for each line that made a value and for each address, and returns whether there are several.
  bool relate(std::vector<api::Related>& related, const std::vector<NanOrigin>& origins,
              std::string_view subject) const {
    std::vector<std::pair<const NanOrigin*, api::Place>> distinct;
    for (const NanOrigin& origin : origins) {
      if (distinct.size() == kMostOriginsShown) break;
      api::Place place = place_of(target_.symbols(), origin.scope);
      const auto is_same = [&](const auto& known) {
        return known.first->address == origin.address && (!origin.fault || is_same_line(known.second, place));
      };
      if (std::ranges::none_of(distinct, is_same)) distinct.emplace_back(&origin, std::move(place));
    }
    for (auto& [origin, place] : distinct) {
      related.push_back({fmt::format("{}{}{}", subject, distinct.size() > 1 ? "perhaps " : "", origin_text(*origin)),
                         std::move(place), thread_of(target_.launch().shape, origin->thread)});
    }
    return distinct.size() > 1;
  }

  api::Place place_at(rewrite::KernelOffset offset) const {
    return place_of(target_.symbols(), programs_scope(target_.symbols(), target_.code().address_at(offset)));
  }

  void name_unseen(Finding& finding, const rewrite::Sources& sources, const std::vector<NanOrigin>& all) const {
    finding.advice =
        "No load gave it, and no checked instruction made it. It may come from a parameter, a constant, a library "
        "function, or unchecked arithmetic.";
    std::vector<api::Related> related;
    for (size_t i = 0; finding.result == "nan" && i < std::min(sources.powers.size(), kMostOriginsShown); ++i)
      related.push_back({"perhaps made by a power of a negative number", place_at(sources.powers[i])});
    relate(related, earliest_of(all, rewrite::kInfinities), "an infinity that flows toward it was ");
    if (!related.empty()) finding.related = std::move(related);
  }

  void name_origins(Finding& finding, const std::vector<NanOrigin>& culprits, const std::vector<NanOrigin>& all) const {
    std::vector<api::Related>& related = finding.related.emplace();
    if (relate(related, culprits, ""))
      finding.advice = "Several such values flow toward it. Which of them arrived is not known.";
    const std::optional<FloatFault>& fault = culprits.front().fault;
    if (fault && related.size() == 1) finding.operands = fault->operands;
    if (fault && fault->from_infinity) relate(related, earliest_of(all, rewrite::kInfinities), "from an infinity ");
  }

  /// Lists the lines that may be to blame, the nearest to the store first.
  void name_sources(Finding& finding, const rewrite::Sources& sources) const {
    std::map<rewrite::KernelOffset, std::string_view, std::greater<>> all;
    for (const auto& [load, way] : sources.loads) all[load.first] = "perhaps loaded";
    for (const rewrite::GuardedSite& site : faults_.sites().sites) {
      const rewrite::KernelOffset before = site.offset - sass::kInstructionSize;
      const bool after_product = sources.operations.contains(before) &&
                                 sass::product_of(target_.code().architecture(), target_.code().at(before));
      if (after_product) all[before] = "perhaps made";
      if (sources.operations.contains(site.offset)) all[site.offset] = "perhaps made";
    }
    std::vector<api::Related> related;
    for (const auto& [offset, role] : all) {
      api::Related next{std::string(role), place_at(offset)};
      const auto is_same = [&](const api::Related& known) {
        return known.role == next.role && is_same_line(known.place, next.place);
      };
      if (std::ranges::none_of(related, is_same)) related.push_back(std::move(next));
    }
    const size_t count = related.size();
    related.resize(std::min(count, 2 * kMostOriginsShown));
    finding.advice = fmt::format(
        "Where it came from is not known, since its block could not be repeated in the simulator: {}. {}\"catch nan\" "
        "stops where a value is made.",
        habits_.why_not_rerun.value_or("it makes another store there"),
        count > related.size() ? fmt::format("{} more lines may be to blame. ", count - related.size()) : "");
    if (!related.empty()) finding.related = std::move(related);
  }

  Target& target_;
  const NonFinite wanted_;
  StoreHabits& habits_;
  const NonFinite trusted_;  ///< as the sites have it
  const FloatFaults faults_;
  const rewrite::FloatFlow flow_;
  std::map<size_t, std::vector<rewrite::Sources>> sources_;  ///< by site, as they are needed
  size_t field_ = 0;                                         ///< which of a store's floats is in question
  // These two are about the latest run.
  std::map<std::pair<size_t, uint64_t>, std::map<ThreadId, NanOrigins>> reruns_;  ///< by site and block
  std::set<std::pair<size_t, NonFinite>> found_faulty_;
};

}  // namespace

std::unique_ptr<Check> make_stored_check(Target& target, bool infinities, StoreHabits& habits) {
  return std::make_unique<StoredCheck>(target, infinities, habits);
}

}  // namespace warpstop::debugger
