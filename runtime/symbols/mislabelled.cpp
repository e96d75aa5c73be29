#include "runtime/symbols/mislabelled.h"

#include <algorithm>
#include <set>

#include "instrumentation/sass/decode.h"
#include "support/words.h"

namespace warpstop::symbols {

namespace {

class FillerFinder {
 public:
  FillerFinder(const Flow& flow, PtxListing& listing, uint32_t section, const std::vector<Run>& runs,
               const OutlineOfFile& outline)
      : flow_(flow),
        outline_(outline),
        ptx_(listing.code(section)),
        listing_(listing),
        section_(section),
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
    return source && listing_.carries_into_join(section_, *source);
  }

  /// The end of the instructions from `first` on that are in one block and have one line.
  uint32_t end_of_run(uint32_t first) const {
    uint32_t end = first + 1;
    while (end < flow_.size() && !flow_.starts_block(end) && frames_[end] == frames_[first]) ++end;
    return end;
  }

  using Test = bool (FillerFinder::*)(uint32_t) const;
  bool holds_for_run(uint32_t first, Test test) const {
    const uint32_t end = end_of_run(first);
    while (first < end && (this->*test)(first)) ++first;
    return first == end;
  }

  bool only_moves(uint32_t number) const {
    const PtxStatement statement = ptx_.statement_of(number);
    return statement.is("mov") || statement.opcode == "bra.uni" || statement.is("ret") ||
           statement.opcode.starts_with("st.param") || may_pass_argument(statement) ||
           flow_.only_tidies(number, number + 1);
  }

  /// What passes the arguments of an inlined call has no line, and so goes on with that of the code laid out before it.
  /// Beside moves, it takes the addresses of variables and extends the signs of bytes.
  static bool may_pass_argument(const PtxStatement& statement) {
    return statement.is("cvta") || statement.opcode == "cvt.s16.s8" ||
           (statement.is("add") && !statement.inputs.empty() && statement.inputs[0].starts_with("%SP"));
  }

  bool loads_constant(uint32_t number) const {
    const PtxStatement statement = ptx_.statement_of(number);
    return statement.is("mov") && statement.inputs.size() == 1 && !statement.copied();
  }

  /// Whether a block goes on with the line of the code laid out before it, or of one of the branches that meet in it.
  bool inherits_line(uint32_t first) const {
    const auto has_same_line = [&](uint32_t other) { return frames_[other] == frames_[first]; };
    return (first > 0 && lines_[first - 1] == lines_[first]) || ptx_.has_no_loc(first) ||
           std::ranges::any_of(flow_.predecessors(first), has_same_line);
  }

  /// Where a function's returns meet, it hands on what they chose. A `return` statement would copy or convert it first.
  bool joins_returns(uint32_t first) const {
    return reads_at_join(first) && ptx_.statement(ptx_.lines[first] + 1).opcode.starts_with("st.param");
  }

  /// A statement that is never reached leaves its line to the place that the `continue` or `return` before it goes to.
  bool is_dead(uint32_t number) const {
    const SourceOutline* source = source_of(number);
    return source != nullptr && source->follows_jump(lines_[number].second);
  }

  /// Whether a run ends the first branch of an `if` with a line of its `else`. Inlining does that when the `else` jumps
  /// away: what follows the whole `if` is then joined to the first branch.
  bool ends_other_branch(uint32_t end) const {
    if (end == flow_.size() || !flow_.behaviour(end - 1).is_jump) return false;
    const SourceOutline* source = source_of(end - 1);
    const auto leads_to_else = [&](uint32_t test) {
      return calls_[test] == calls_[end - 1] && source->is_in_else(lines_[end - 1].second, lines_[test].second);
    };
    return source != nullptr && std::ranges::any_of(flow_.predecessors(end), leads_to_else);
  }

  /// ptxas may remove all of a branch's last line, and leave that line to the place where the warp converges.
  bool converges(uint32_t number) const { return sass::kind_of(flow_.code()[number]) == sass::Kind::kConverge; }

  /// Whether an inlined function's last line goes on past the end of its call.
  bool outlasts_call(uint32_t first) const {
    return first > 0 && lines_[first - 1] == lines_[first] && calls_[first] < calls_[first - 1];
  }

  /// Whether arithmetic was moved above an earlier line, or above the end of one, after which its own line goes on.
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
  const SourceOutline* source_of(uint32_t number) const {
    return lines_[number].second == 0 ? nullptr : outline_(lines_[number].first);
  }

  const Flow& flow_;
  const OutlineOfFile& outline_;
  const PtxListing::Code& ptx_;
  PtxListing& listing_;
  uint32_t section_;
  std::vector<uint32_t> frames_;
  std::vector<uint64_t> calls_;  ///< the innermost inlined call of each instruction
  std::vector<std::pair<uint32_t, uint32_t>> lines_;
};

}  // namespace

std::vector<bool> find_fillers(const Flow& flow, PtxListing& listing, uint32_t section, const std::vector<Run>& runs,
                               const OutlineOfFile& outline) {
  const FillerFinder finder(flow, listing, section, runs, outline);
  std::vector<bool> fillers(flow.size());
  std::set<uint32_t> seen;
  bool after_stray = false;  // an `else` may then begin with the same line, which is its own
  for (uint32_t first = 0, end = 0; first < flow.size(); first = end) {
    end = finder.end_of_run(first);
    const auto all = [&](FillerFinder::Test test) { return finder.holds_for_run(first, test); };
    // The lanes of a warp may converge before a join's own code.
    const bool at_join = first > 0 && (flow.starts_block(first) || fillers[first - 1]);
    const bool borrows_line = (finder.inherits_line(first) && !after_stray) || finder.joins_returns(first) ||
                              all(&FillerFinder::converges) || finder.is_dead(first);
    const bool is_stray = all(&FillerFinder::only_moves) && finder.ends_other_branch(end);
    const bool is_glue =
        is_stray || ((at_join || finder.outlasts_call(first)) && all(&FillerFinder::only_moves) && borrows_line);
    after_stray = is_stray;
    // A constant keeps the line of the statement that first needed it, and may be loaded in the middle of another.
    const bool interrupts = first > 0 && end < flow.size() && finder.frames(first - 1) == finder.frames(end);
    const bool is_reloaded = (interrupts || seen.contains(finder.frames(first))) && all(&FillerFinder::loads_constant);
    const bool splits_line =
        interrupts && !fillers[first - 1] && !finder.holds_for_run(end, &FillerFinder::loads_constant);
    const bool is_early = finder.is_moved_up(first, end) && (splits_line || !seen.contains(finder.frames(end)));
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
