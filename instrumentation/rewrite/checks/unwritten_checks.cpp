// Finds the sites of `catch unwritten`, and writes the programs that mark and test cells.

#include <algorithm>
#include <bit>
#include <utility>

#include "instrumentation/rewrite/checks/load_uses.h"
#include "instrumentation/rewrite/checks/term.h"
#include "instrumentation/rewrite/checks/terms.h"
#include "instrumentation/rewrite/conditions/compiler.h"
#include "instrumentation/rewrite/link/shadow_spec.h"
#include "instrumentation/rewrite/unwritten.h"
#include "instrumentation/sass/traits.h"
#include "instrumentation/sass/uses.h"

namespace warpstop::rewrite {
namespace {

using terms::Term;

constexpr uint32_t kCovered = WrittenCells::kCovered, kAllBytes = (1U << kCovered) - 1;

Term holds(const PredicateTest& test) {
  if (test.never() || test.always()) return test.always() ? 1U : 0U;
  std::optional<Term> any;
  for (const auto& [set, clear] : test.members) {
    std::optional<Condition> all;
    for (uint8_t number = 0; number < sass::PT.number; ++number) {
      if (((set | clear) >> number & 1) == 0) continue;
      all = terms::both(std::move(all), terms::truth({number, (clear >> number & 1) != 0}).value());
    }
    any = any ? *any | all.value() : Term(all.value());
  }
  return any.value();
}

/// The programs of one access.
class CellProgram {
 public:
  CellProgram(const WrittenCells& cells, Dim3 block, const AccessSite& site)
      : cells_(cells), block_(block), site_(site) {}

  bool concerns_checked_space() const {
    return reaches(Space::kGlobal) || reaches(Space::kShared) || reaches(Space::kLocal);
  }

  Condition marking() const {
    return with_cell([&](const Place& place) { return mark(place); });
  }

  /// An atomic marks only what it finds unwritten, so a counter's cell is not contended.
  Condition testing_and_marking() const {
    return with_cell([&](const Place& place) {
      return terms::let(written_bytes(place) & own_bytes(place), [&](const Term& found) {
        return terms::in_order(
            {terms::when(terms::differs(found, own_bytes(place)), mark(place)), terms::is_same(found, 0U)});
      });
    });
  }

  Condition testing(const LoadUse& use) const {
    return with_cell([&](const Place& place) {
      return terms::let(written_bytes(place), [&](const Term& written) { return misses(use, place, written); });
    });
  }

 private:
  using Space = sass::Access::Space;
  struct Place {
    Term address, cell;
    std::optional<Term> generation;  ///< as it is in a cell. None in global memory
  };
  using Body = std::function<Term(const Place&)>;

  bool reaches(Space space) const {
    const bool checked = space == Space::kGlobal   ? cells_.global
                         : space == Space::kShared ? cells_.shared
                                                   : cells_.local;
    return checked && (site_.access.space == space || site_.access.space == Space::kGeneric);
  }
  uint32_t size() const { return std::min(site_.access.size, kCovered); }
  Term word(WrittenCells::Word which) const { return terms::check_word(cells_.first_word + which); }
  Term first_byte(const Place& place) const { return terms::low_half(place.address) & Term(kCovered - size()); }
  Term own_bytes(const Place& place) const {
    return size() == kCovered ? Term(kAllBytes) : Term((1U << size()) - 1) << first_byte(place);
  }

  Term mark(const Place& place) const {
    using enum Condition::Atomic;
    Term marks = terms::reduce(kOr, place.cell, own_bytes(place));
    if (site_.access.size > kCovered) {
      return terms::in_order({marks, terms::reduce(kOr, place.cell + uint32_t{sizeof(WrittenCells::Cell)}, kAllBytes)});
    }
    if (!place.generation) return marks;
    // The maximum wipes out the marks of an older block.
    return terms::in_order(
        {terms::when(*place.generation, terms::reduce(kMaximum, place.cell, *place.generation)), marks});
  }

  static Term written_bytes(const Place& place) {
    if (!place.generation) return terms::load32(place.cell);
    return terms::let(terms::load32(place.cell), [&](const Term& cell) {
      return terms::choose(cell < *place.generation, 0U,
                           terms::choose((*place.generation | kAllBytes) < cell, kAllBytes, cell & kAllBytes));
    });
  }

  /// A word counts as written if any of its bytes is. Padding ends an aligned unit whose start is a member's, so the
  /// pieces of a structure are judged by their whole cell.
  Term misses(const LoadUse& use, const Place& place, const Term& written) const {
    Term any = terms::is_same(use.copies_structure ? written : written & own_bytes(place), 0U);
    if (!use.wanted.always()) any = any & holds(use.wanted);
    for (uint32_t index = 0; use.computed.size() > 1 && index < use.computed.size(); ++index) {
      if (use.computed[index].never()) continue;
      const Term missing = terms::is_same(written & (Term(0xfU << 4 * index) << first_byte(place)), 0U);
      any = any | (use.computed[index].always() ? missing : missing & holds(use.computed[index]));
    }
    return any;
  }

  Term in_global(const Term& address, const Body& body) const {
    using Page = WrittenCells::Page;
    const Term index = terms::low_half(address >> Page::kBits) & (Page::kEntries - 1);
    return terms::load128(word(WrittenCells::kPages) + index * uint32_t{sizeof(Page)},
                          [&](const Term& last, const Term& bias) {
                            return terms::when(terms::is_same(address | uint32_t{Page::kSize - 1}, last),
                                               terms::let(bias + (address >> 4U << 2U), [&](const Term& cell) {
                                                 return body({address, cell});
                                               }));
                          });
  }

  Term slot() const { return terms::block_in_grid() & (cells_.slots - 1); }
  Term is_in_shared(const Term& address) const { return address - cells_.shared_start < cells_.shared_size; }

  Term shared_cell(const Term& address) const {
    const Term index = slot() * static_cast<uint32_t>(cells_.shared_cells()) + ((address - cells_.shared_start) >> 4U);
    return word(WrittenCells::kSharedCells) + (index << 2U);
  }

  /// The cells of neighbouring threads are neighbours, so a warp's accesses coalesce.
  Term local_cell(const Term& address) const {
    const Term row = slot() * (cells_.stack_span / kCovered) + ((address & (cells_.stack_span - 1)) >> 4U);
    return word(WrittenCells::kLocalCells) + ((row * cells_.threads + terms::thread_in_block(block_)) << 2U);
  }

  /// Generations past the last share their marks.
  Term in_block(const Term& address, Term cell, const Body& body) const {
    const Term count = terms::block_in_grid() >> static_cast<uint32_t>(std::countr_zero(cells_.slots));
    const Term generation =
        terms::let(count, [](const Term& n) { return terms::choose(n < kAllBytes, n, kAllBytes) << 16U; });
    return terms::let(std::move(cell), [&](const Term& named_cell) {
      return terms::let(generation, [&](const Term& named) { return body({address, named_cell, named}); });
    });
  }

  static Term offset_in(Condition::Space space, const Term& address) { return address - Condition::window(space); }

  /// An address in a space that is not checked goes to the table of pages, which does not have it.
  Term in_any_space(const Term& address, const Body& body) const {
    constexpr uint32_t kWindow = 1 << 24;
    Term elsewhere = cells_.global ? in_global(address, body) : 0U;
    if (!cells_.shared && !cells_.local) return elsewhere;
    const Term shared = offset_in(Condition::Space::kShared, address),
               local = offset_in(Condition::Space::kLocal, address);
    const Term is_local = cells_.local ? local < kWindow : 0U, is_shared = cells_.shared ? is_in_shared(shared) : 0U;
    const Term of_local = local_cell(terms::low_half(local));
    const Term cell =
        cells_.shared ? terms::choose(is_local, of_local, shared_cell(terms::low_half(shared))) : of_local;
    return terms::choose(is_local | is_shared, in_block(address, cell, body), elsewhere);
  }

  Condition with_cell(const Body& body) const {
    const Term program = terms::let(site_.address, [&](const Term& address) {
      switch (site_.access.space) {
        case Space::kGlobal: return in_global(address, body);
        case Space::kLocal: return in_block(address, local_cell(address), body);
        case Space::kShared: return terms::when(is_in_shared(address), in_block(address, shared_cell(address), body));
        default: return in_any_space(address, body);
      }
    });
    return terms::when(site_.executes, program).condition;
  }

  const WrittenCells cells_;
  const Dim3 block_;
  const AccessSite& site_;
};

class UnwrittenFinder {
 public:
  UnwrittenFinder(KernelCode code, const UnwrittenScope& scope)
      : code_(code), scope_(scope), accesses_(find_accesses(code, /*in_frames=*/true)) {}

  UnwrittenSites find() {
    uses_ = find_load_uses(code_, accesses_.sites);
    find_frame_stores();
    choose_spaces();
    lay_out();
    for (const AccessSite& site : accesses_.sites) add(site);
    if (!fits_) give_up();
    return std::move(found_);
  }

 private:
  using Access = sass::Access;
  using Space = Access::Space;
  using Author = UnwrittenScope::Author;

  static bool is_in_frame(const Access& access) {
    return access.space == Space::kLocal && access.base == sass::kStackPointer && !access.uniform;
  }

  /// A spilled register need have no value. Its slot is one that the code stores to by its offset too.
  bool may_reload_spill(const Access& load) const {
    const auto stored = frame_stores_.lower_bound(load.offset);
    return is_in_frame(load) && stored != frame_stores_.end() &&
           *stored < load.offset + static_cast<int32_t>(load.size);
  }

  void find_frame_stores() {
    for (const AccessSite& site : accesses_.sites) {
      if (site.access.kind != Access::Kind::kStore || !is_in_frame(site.access)) continue;
      for (int32_t byte = 0; byte < static_cast<int32_t>(site.access.size); ++byte)
        frame_stores_.insert(site.access.offset + byte);
    }
  }

  bool reads(const Access& access) const {
    return access.kind != Access::Kind::kStore && access.effect != Access::Effect::kReplace &&
           !may_reload_spill(access);
  }

  std::vector<KernelOffset> reads_of(Space space) const {
    std::vector<KernelOffset> offsets;
    for (const AccessSite& site : accesses_.sites) {
      if ((site.access.space == space || site.access.space == Space::kGeneric) && reads(site.access))
        offsets.push_back(site.offset);
    }
    return offsets;
  }

  /// Whether an instruction that has no site may write a space.
  bool may_write_unseen(Space space) const {
    return std::ranges::any_of(accesses_.unchecked, [&](const auto& entry) {
      return std::ranges::any_of(entry.second, [&](KernelOffset offset) {
        return sass::may_write_in(code_.architecture(), code_.at(offset), space);
      });
    });
  }

  /// Whether a space that the kernel reads is checked. If there is an obstacle, the reads are named by it.
  bool admit(Space space, std::string_view obstacle) {
    const std::vector<KernelOffset> offsets = reads_of(space);
    if (!offsets.empty() && !obstacle.empty()) found_.unchecked[obstacle] = offsets;
    return !offsets.empty() && obstacle.empty();
  }

  std::string_view shared_obstacle() const {
    if (!scope_.from_start) return "loads of shared memory in a launch that ran without the catchpoint, or went back";
    if (code_.spec().clustered()) return "loads of shared memory that other blocks of the cluster can write";
    return may_write_unseen(Space::kShared) ? "loads of shared memory that unchecked instructions can write" : "";
  }

  std::string_view local_obstacle() const {
    if (!scope_.from_start) return "loads of local memory in a launch that ran without the catchpoint, or went back";
    return may_write_unseen(Space::kLocal) ? "loads of local memory that unchecked instructions can write" : "";
  }

  void choose_spaces() {
    WrittenCells& cells = found_.cells;
    const SharedBounds bounds = shared_bounds(code_);
    cells.shared_start = std::max(bounds.start, code_.architecture().reserved_shared);
    cells.shared_size = bounds.end - std::min(bounds.end, cells.shared_start);
    const uint32_t stack = code_.spec().linked.kernel.stack_size;
    const uint32_t used = code_.spec().analysis.unbounded_stack ? scope_.stack_limit : stack;
    constexpr uint32_t kLargestSpan = 1 << 16;
    cells.stack_span = std::bit_ceil(std::clamp(used, kCovered, kLargestSpan));
    cells.shared = cells.shared_size > 0 && admit(Space::kShared, shared_obstacle());
    cells.local = used > 0 && admit(Space::kLocal, local_obstacle());
    // Stores are marked for the sake of later launches too.
    found_.follows_global = cells.global = scope_.global && !may_write_unseen(Space::kGlobal);
    if (scope_.global && !cells.global)
      admit(Space::kGlobal, "loads of global memory that unchecked instructions can write");
    for (const auto& [what, offsets] : accesses_.unchecked) {
      if (!sass::writes_surface(code_.at(offsets.front()))) found_.unchecked[what] = offsets;
    }
  }

  /// With twice as many slots as blocks at once, a block meets a later one only if it outlasts a whole wave of them.
  void lay_out() {
    constexpr uint64_t kMostCells = 8 << 20;
    WrittenCells& cells = found_.cells;
    cells.first_word = scope_.first_word;
    cells.threads = code_.spec().shape.threads_per_block();
    const uint64_t each = std::max<uint64_t>(cells.shared_cells() + cells.local_cells(), 1);
    const uint64_t wanted = std::bit_ceil(2 * uint64_t{scope_.resident_blocks});
    cells.slots = std::min(wanted, std::bit_floor(std::max<uint64_t>(kMostCells / each, 1)));
  }

  Condition fitted(Condition condition) {
    const unsigned needed = temporaries_for(condition);
    if (needed > std::exchange(most_temporaries_, std::max(most_temporaries_, needed)))
      fits_ &= has_registers_for(code_, condition);
    return condition;
  }

  void add(const AccessSite& site) {
    const CellProgram program(found_.cells, code_.spec().shape.block, site);
    if (!program.concerns_checked_space()) return;
    if (site.access.kind == Access::Kind::kLoad) return add_load(site);
    if (!reads(site.access)) return found_.stores.push_back({site.offset, fitted(program.marking())});
    found_.sites.push_back({site, fitted(program.testing_and_marking()), program.marking()});
  }

  /// The spaces in which a load is checked. On a stack, code passes about structures that have unset members, and
  /// empty ones, which take a byte.
  WrittenCells cells_for(const AccessSite& site, const LoadUse& use) const {
    WrittenCells cells = found_.cells;
    const bool only_copies = std::ranges::all_of(use.computed, &PredicateTest::never);
    const Author author = scope_.author_at(site.offset);
    cells.shared &= author != Author::kLibrary;
    cells.local &= author != Author::kLibrary && !use.copies_structure &&
                   !(only_copies && (site.access.size == 1 || author == Author::kToolkit));
    return cells;
  }

  void add_load(const AccessSite& site) {
    if (!reads(site.access)) return;
    // Asynchronous copies and loads of matrices count if they find nothing at all.
    const auto known = uses_.find(site.offset);
    const LoadUse use = known != uses_.end() ? known->second : LoadUse{.wanted = {{PredicateTest::Member()}}};
    if (use.wanted.never()) return found_.unchecked["loads whose values may be thrown away"].push_back(site.offset);
    const CellProgram program(cells_for(site, use), code_.spec().shape.block, site);
    if (!program.concerns_checked_space()) {
      const bool in_library = scope_.author_at(site.offset) == Author::kLibrary;
      return found_
          .unchecked[in_library ? "libraries' own loads of shared and local memory"
                                : "copies of structures on the stack"]
          .push_back(site.offset);
    }
    UnwrittenRead& read = found_.sites.emplace_back(UnwrittenRead{site, fitted(program.testing(use))});
    for (const PredicateTest& test : use.computed) read.needs_word.push_back(holds(test).condition);
  }

  /// If one store could not be marked, no load could be trusted.
  void give_up() {
    std::vector<KernelOffset> loads;
    for (const UnwrittenRead& read : found_.sites) loads.push_back(read.site.offset);
    found_ = {};
    if (!loads.empty()) found_.unchecked["loads in a kernel that cannot spare the registers"] = std::move(loads);
  }

  const KernelCode code_;
  const UnwrittenScope scope_;
  const CheckSites<AccessSite> accesses_;
  std::map<KernelOffset, LoadUse> uses_;
  std::set<int32_t> frame_stores_;  ///< the offsets of their bytes
  UnwrittenSites found_;
  unsigned most_temporaries_ = 0;
  bool fits_ = true;
};

}  // namespace

UnwrittenSites find_unwritten_sites(KernelCode code, const UnwrittenScope& scope) {
  return UnwrittenFinder(code, scope).find();
}

}  // namespace warpstop::rewrite
