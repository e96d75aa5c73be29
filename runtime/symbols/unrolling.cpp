#include "runtime/symbols/unrolling.h"

#include <algorithm>
#include <map>
#include <optional>

namespace warpstop::symbols {
namespace {

/// Instructions of one line, in order, that are run on one trip or on several in a row.
using Stretch = std::vector<uint32_t>;
/// How often each operation occurs in a stretch.
using Signature = std::map<unsigned, size_t>;

class TripFinder {
 public:
  TripFinder(const Flow& flow, const PtxListing::Code& ptx, const std::vector<uint32_t>& instructions,
             const std::function<bool(uint32_t)>& is_later)
      : flow_(flow) {
    for (uint32_t number = 0; number < flow.size(); ++number) {
      const Behaviour::Weight weight = flow.behaviour(number).weight;
      if (weight == Behaviour::Weight::kSetUp || std::ranges::binary_search(instructions, number)) continue;
      others_[ptx.lines[number]] |= weight == Behaviour::Weight::kEffect || is_later(number);
    }
    ptx_lines_ = ptx.lines;
  }

  /// Parts a stretch where its PTX is interrupted by other lines, if the parts are alike. The compiler also sinks an
  /// earlier line's address arithmetic into a later one, so two parts need more than that between them.
  std::vector<Stretch> split_at_other_lines(Stretch whole) const {
    Stretch ordered = whole;
    std::ranges::stable_sort(ordered, {}, [&](uint32_t number) { return ptx_lines_[number]; });
    std::vector<Stretch> parts{{ordered[0]}};
    bool convincing = false;
    for (size_t i = 1; i < ordered.size(); ++i) {
      const uint32_t from = ptx_lines_[ordered[i - 1]], to = ptx_lines_[ordered[i]];
      auto other = others_.upper_bound(from);
      if (other != others_.end() && other->first < to) parts.emplace_back();
      for (; other != others_.end() && other->first < to; ++other) convincing |= other->second;
      parts.back().push_back(ordered[i]);
    }
    for (Stretch& part : parts) std::ranges::sort(part);
    const auto is_alike = [&](const Stretch& part) { return signature(part) == signature(parts[0]); };
    if ((convincing || parts.size() > 2) && std::ranges::all_of(parts, is_alike)) return parts;
    return {std::move(whole)};
  }

  /// Parts a stretch that is another several times over. The optimizer may have interleaved the trips.
  std::vector<Stretch> split_by_example(const Stretch& whole, const Stretch& example) const {
    const Signature one = signature(example);
    const size_t trips = whole.size() / example.size();
    Signature several = one, seen;
    for (auto& [operation, count] : several) count *= trips;
    const auto jumps = [&](uint32_t number) { return flow_.behaviour(number).is_jump; };
    if (several != signature(whole) || std::ranges::any_of(whole, jumps)) return {whole};
    std::vector<Stretch> parts(trips);
    for (const uint32_t number : whole) {
      const unsigned operation = flow_.behaviour(number).operation;
      parts[seen[operation]++ / one.at(operation)].push_back(number);
    }
    return parts;
  }

  /// Whether `rest` may take the trips that the unrolled loop around `main` leaves over. The two versions of a loop
  /// that a test was lifted out of are on different paths.
  bool takes_remainder(const Stretch& main, const Stretch& rest) const {
    if (!flow_.is_in_loop(main[0])) return false;
    return main[0] < rest[0]
               ? flow_.leads_to(main[0], rest[0])
               : flow_.is_in_loop(rest[0]) && rest.size() < main.size() && flow_.leads_to(rest[0], main[0]);
  }

 private:
  Signature signature(const Stretch& stretch) const {
    Signature counts;
    for (const uint32_t number : stretch) ++counts[flow_.behaviour(number).operation];
    return counts;
  }

  const Flow& flow_;
  std::span<const uint32_t> ptx_lines_;
  /// The PTX lines of other source lines' work, and whether that work cannot have been sunk into this line.
  std::map<uint32_t, bool> others_;
};

/// The smallest stretch that takes some unrolled loop's remaining trips, and the first such loop's stretch.
std::pair<const Stretch*, const Stretch*> find_remainder(const TripFinder& finder,
                                                         const std::vector<std::vector<Stretch>>& passes,
                                                         const Stretch& near) {
  const Stretch *smallest = nullptr, *loop = nullptr;
  for (const std::vector<Stretch>& main : passes) {
    if (&main[0] != &near && !finder.takes_remainder(main[0], near)) continue;
    for (const std::vector<Stretch>& rest : passes) {
      if (&rest == &main || !finder.takes_remainder(main[0], rest[0])) continue;
      if (smallest == nullptr || rest[0].size() < smallest->size()) smallest = rest.data();
      if (loop == nullptr) loop = main.data();
    }
  }
  return {smallest, loop};
}

/// From sm_100 on, a loop's branch back has the last line of its body, and so has the test for remaining trips after
/// it. They are the header's if the loop compares something and that line does not.
std::vector<uint32_t> without_header_branches(const Flow& flow, const std::vector<uint32_t>& instructions) {
  const auto compares = [&](uint32_t number) { return flow.behaviour(number).compares; };
  if (std::ranges::any_of(instructions, compares)) return instructions;
  std::vector<uint32_t> kept;
  std::optional<uint32_t> dropped;
  for (const uint32_t number : instructions) {
    const Behaviour& behaviour = flow.behaviour(number);
    bool is_headers = behaviour.is_jump && dropped == number - 1;
    if (!kept.empty() && flow.closes_loop({&number, 1})) {
      for (uint32_t at = behaviour.target.value_or(0) / kInstructionSize; at < number; ++at) is_headers |= compares(at);
    }
    if (is_headers) {
      dropped = number;
    } else {
      kept.push_back(number);
    }
  }
  return kept;
}

}  // namespace

std::vector<Flow::Start> starts_of_trips(const Flow& flow, const PtxListing::Code& ptx,
                                         const std::vector<uint32_t>& labelled,
                                         const std::function<bool(uint32_t)>& is_later) {
  constexpr size_t kMostPasses = 16;  // an unrolled loop has a few remainders; comparing passes is cubic
  const std::vector<uint32_t> instructions = without_header_branches(flow, labelled);
  std::vector<Flow::Start> starts = flow.starts_of(instructions, true);
  const auto is_single = [](const Flow::Start& start) { return start.anchors.size() < 2; };
  // A loop's own header line is not a part of its body.
  if (flow.closes_loop(instructions) || (starts.size() < 2 && std::ranges::all_of(starts, is_single))) return starts;

  const TripFinder finder(flow, ptx, instructions, is_later);
  std::vector<std::vector<Stretch>> passes;
  passes.reserve(starts.size());
  for (const Flow::Start& start : starts) passes.push_back(finder.split_at_other_lines(start.anchors));

  const bool tests =
      std::ranges::any_of(instructions, [&](uint32_t number) { return flow.behaviour(number).compares; });
  std::vector<Flow::Start> all;
  for (size_t i = 0; i < starts.size(); ++i) {
    std::vector<Stretch> trips = passes[i];
    if (trips.size() == 1 && passes.size() <= kMostPasses) {
      const auto [remainder, loop] = find_remainder(finder, passes, passes[i][0]);
      if (remainder != nullptr && remainder->size() < trips[0].size())
        trips = finder.split_by_example(trips[0], *remainder);
      starts[i].several_trips = loop == passes[i].data();
    }
    if (trips.size() == 1) {
      all.push_back(starts[i]);
      continue;
    }
    for (const Stretch& trip : trips) {
      for (const Flow::Start& start : flow.starts_of(trip, true))
        all.push_back({start.number, tests ? std::nullopt : start.guard});
    }
  }
  return all;
}

}  // namespace warpstop::symbols
