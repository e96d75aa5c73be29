#include "runtime/symbols/mislabelled.h"

#include <algorithm>
#include <set>

#include "support/words.h"

namespace warpstop::symbols {

namespace {

class FillerFinder {
 public:
  FillerFinder(const Flow& flow, PtxListing& listing, uint32_t section, const std::vector<Run>& runs)
      : flow_(flow),
        ptx_(listing.code(section)),
        definitions_(listing.definitions(section)),
        frames_(flow.size()),
        calls_(flow.size()),
        lines_(flow.size()) {
    std::map<std::vector<Level>, uint32_t> numbers;
    for (const Run& run : runs) {
      const uint32_t number = numbers.emplace(run.levels, numbers.size()).first->second;
      for (uint32_t at = run.begin / kInstructionSize; at < run.end / kInstructionSize; ++at) {
        frames_[at] = number;
        calls_[at] = run.levels[0].copy;
        lines_[at] = {run.levels[0].file, run.levels[0].line};
      }
    }
  }

  /// Equal for instructions that have the same frames.
  uint32_t frames(uint32_t number) const { return frames_[number]; }

  /// A join begins by reading the registers that its branches wrote. Those moves have the line of any statement.
  bool reads_at_join(uint32_t number) const {
    const std::optional<std::string_view> source = ptx_.statement_of(number).copied();
    if (!source) return false;
    const auto [first, end] = definitions_.equal_range(*source);
    const auto is_move = [&](const auto& definition) { return ptx_.statement(definition.second.line).is("mov"); };
    return std::distance(first, end) > 1 && std::all_of(first, end, is_move);
  }

  /// The end of the instructions from `first` on that are in one block and have one line.
  uint32_t end_of_run(uint32_t first) const {
    uint32_t end = first + 1;
    while (end < flow_.size() && !flow_.starts_block(end) && frames_[end] == frames_[first]) ++end;
    return end;
  }

  bool only_moves(uint32_t number) const {
    const PtxStatement statement = ptx_.statement_of(number);
    return statement.is("mov") || statement.opcode == "bra.uni" || statement.is("ret") ||
           statement.opcode.starts_with("st.param") || flow_.only_tidies(number, number + 1);
  }

  bool loads_constant(uint32_t number) const {
    const PtxStatement statement = ptx_.statement_of(number);
    return statement.is("mov") && statement.inputs.size() == 1 && !statement.copied();
  }

  /// Whether a block goes on with the line of the code laid out before it, or of one of the branches that meet in it.
  bool inherits_line(uint32_t first) const {
    const auto has_same_line = [&](uint32_t other) { return frames_[other] == frames_[first]; };
    return lines_[first - 1] == lines_[first] || std::ranges::any_of(flow_.predecessors(first), has_same_line);
  }

  /// Where a function's returns meet, it hands on what they chose. A `return` statement would copy or convert it first.
  bool joins_returns(uint32_t first) const {
    return reads_at_join(first) && ptx_.statement(ptx_.lines[first] + 1).opcode.starts_with("st.param");
  }

  /// Whether an inlined function's last line goes on past the end of its call.
  bool outlasts_call(uint32_t first) const {
    return first > 0 && lines_[first - 1] == lines_[first] && calls_[first] < calls_[first - 1];
  }

  /// Whether arithmetic was moved above the whole of an earlier line, after which its own line goes on.
  bool is_moved_up(uint32_t first, uint32_t end) const {
    if (end == flow_.size() || flow_.starts_block(end) || calls_[end] != calls_[first] || lines_[end] >= lines_[first])
      return false;
    for (uint32_t number = first; number < end; ++number) {
      if (flow_.behaviour(number).weight == Behaviour::Weight::kEffect) return false;
    }
    const uint32_t after = end_of_run(end);
    return after < flow_.size() && !flow_.starts_block(after) && frames_[after] == frames_[first];
  }

 private:
  const Flow& flow_;
  const PtxListing::Code& ptx_;
  const PtxListing::Definitions& definitions_;
  std::vector<uint32_t> frames_;
  std::vector<uint64_t> calls_;  ///< the innermost inlined call of each instruction
  std::vector<std::pair<uint32_t, uint32_t>> lines_;
};

}  // namespace

std::vector<bool> find_fillers(const Flow& flow, PtxListing& listing, uint32_t section, const std::vector<Run>& runs,
                               const std::function<bool(uint32_t)>& is_dead) {
  const FillerFinder finder(flow, listing, section, runs);
  std::vector<bool> fillers(flow.size());
  std::set<uint32_t> seen;
  for (uint32_t first = 0, end = 0; first < flow.size(); first = end) {
    end = finder.end_of_run(first);
    const auto all = [&](bool (FillerFinder::*test)(uint32_t) const) {
      uint32_t number = first;
      while (number < end && (finder.*test)(number)) ++number;
      return number == end;
    };
    // The lanes of a warp may converge before a join's own code.
    const bool at_join = first > 0 && (flow.starts_block(first) || fillers[first - 1]);
    const bool is_glue = (at_join || finder.outlasts_call(first)) && all(&FillerFinder::only_moves) &&
                         (finder.inherits_line(first) || finder.joins_returns(first) || is_dead(first));
    // A constant keeps the line of the statement that first needed it, and may be loaded in the middle of another.
    const bool interrupts = first > 0 && end < flow.size() && finder.frames(first - 1) == finder.frames(end);
    const bool is_reloaded = (interrupts || seen.contains(finder.frames(first))) && all(&FillerFinder::loads_constant);
    const bool is_early = finder.is_moved_up(first, end) && !seen.contains(finder.frames(end));
    if (!is_reloaded && !is_glue && !is_early) seen.insert(finder.frames(first));
    for (uint32_t number = first; number < end; ++number) {
      const bool leads = number == first ? at_join : fillers[number - 1];
      fillers[number] = is_glue || is_reloaded || is_early || (leads && finder.reads_at_join(number));
    }
  }
  return fillers;
}

std::map<uint32_t, uint32_t> find_borrowed_lines(const Flow& flow, const PtxListing::Code& ptx) {
  std::map<uint32_t, uint32_t> owners;
  for (uint32_t number = 0; number + 1 < flow.size(); ++number) {
    if (!flow.behaviour(number).yields) continue;
    const uint32_t attempt = number + 1;
    owners[number] = attempt;
    // The peeled try branches to the YIELD if it fails.
    for (const uint32_t branch : flow.predecessors(number)) {
      const bool peeled = branch > 0 && flow.behaviour(branch).is_jump && ptx.lines[branch] == ptx.lines[number] &&
                          flow.behaviour(attempt).weight == Behaviour::Weight::kEffect &&
                          flow.behaviour(branch - 1).operation == flow.behaviour(attempt).operation;
      if (peeled) owners[branch - 1] = owners[branch] = attempt;
    }
  }
  return owners;
}

// Each `.loc` has left one blank line. The comments around the assembly make wider gaps.
uint32_t assembly_line_drift(const PtxListing::Code& ptx, uint32_t instruction) {
  const auto text = [&](uint32_t line) { return line - 1 < ptx.text.size() ? trim(ptx.text[line - 1]) : ";"; };
  // The compiler's own statements have a tab after the opcode.
  const auto is_assembly = [&](uint32_t line) {
    return text(line).find(' ') != std::string_view::npos && text(line).find('\t') == std::string_view::npos;
  };
  uint32_t line = ptx.lines[instruction], drift = 0;
  if (!is_assembly(line)) return 0;
  for (;;) {
    const bool after_loc = text(line - 1).empty();
    const uint32_t above = line - (after_loc ? 2 : 1);
    if (!is_assembly(above)) return text(line).starts_with("mov.") ? drift : 0;
    drift += after_loc ? 1 : 0;
    line = above;
  }
}

}  // namespace warpstop::symbols
