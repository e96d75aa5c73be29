#include "runtime/symbols/numba_fillers.h"

#include <algorithm>
#include <set>

#include "instrumentation/sass/decode.h"
#include "support/words.h"

namespace warpstop::symbols {
namespace {

/// A statement that only copies a value, or only jumps, compiles to the same instructions as the clearing does. So it
/// takes the place of such code, and the indentation of its line, to tell them apart.
class ClearingFinder {
 public:
  /// Instructions of one block that have one line, and only move values.
  struct Moves {
    uint32_t first = 0, end = 0, line = 0;
  };

  ClearingFinder(SourceMap& map, uint32_t section, std::span<const std::string> source)
      : flow_(map.flow(section)), ptx_(map.ptx().code(section)), source_(source), lines_(flow_.size()) {
    for (const Run& run : map.runs(section))
      std::fill_n(lines_.begin() + run.begin / kInstructionSize, (run.end - run.begin) / kInstructionSize,
                  run.levels.back().line);
    for (uint32_t first = 0, end = 0; first < flow_.size(); first = end) {
      bool only_moves = true;
      do {
        only_moves = only_moves && is_move(end);
      } while (++end < flow_.size() && !flow_.starts_block(end) && lines_[end] == lines_[first]);
      if (only_moves) moves_.push_back({first, end, lines_[first]});
      if (!only_moves && flow_.is_reachable(first)) computing_.insert(lines_[first]);
    }
  }

  const std::vector<Moves>& moves() const { return moves_; }

  bool is_clearing(const Moves& moves) const {
    const bool inherits_line = flow_.starts_block(moves.first) && ptx_.has_no_loc(moves.first);
    return computing_.contains(moves.line) || inherits_line || precedes_earlier_line(moves) ||
           (source_.empty() ? precedes_own_line(moves) : contradicts_source(moves));
  }

  /// Whether it is at a join, and goes on with the last line of one of the branches.
  bool repeats_line(const Moves& moves, const std::vector<bool>& fillers) const {
    return std::ranges::any_of(ways_into(moves),
                               [&](uint32_t from) { return lines_[from] == moves.line && !fillers[from]; });
  }

 private:
  /// A `selp` moves a predicate to a byte.
  bool is_move(uint32_t number) const {
    const PtxStatement statement = ptx_.statement_of(number);
    const bool uses_stack = (statement.is("ld") || statement.is("st") || statement.is("add")) &&
                            !statement.inputs.empty() && statement.inputs[0].starts_with("%SP");
    return uses_stack || statement.is("mov") || statement.is("selp") || statement.opcode == "bra.uni" ||
           statement.is("ret") || statement.opcode.starts_with("st.param") || flow_.only_tidies(number, number + 1);
  }

  /// The lanes of a warp may converge before a join's own code.
  const std::vector<uint32_t>& ways_into(const Moves& moves) const {
    uint32_t first = moves.first;
    while (flow_.predecessors(first) == std::vector{first - 1} &&
           sass::kind_of(flow_.code()[first - 1]) == sass::Kind::kConverge)
      --first;
    return flow_.predecessors(first);
  }

  /// The lines that threads run next, up to the first instruction that does more than move a value.
  std::vector<uint32_t> lines_after(const Moves& moves) const {
    std::vector<uint32_t> lines;
    uint32_t number = moves.end - 1;
    for (size_t steps = 0; flow_.successors(number).size() == 1 && steps < flow_.size(); ++steps) {
      number = flow_.successors(number)[0];
      if (lines.empty() || lines.back() != lines_[number]) lines.push_back(lines_[number]);
      if (!is_move(number)) break;
    }
    return lines;
  }

  bool precedes_earlier_line(const Moves& moves) const {
    for (uint32_t number = moves.end; number < flow_.size() && !flow_.starts_block(number); ++number) {
      if (lines_[number] != 0 && lines_[number] < moves.line) return true;
    }
    return false;
  }
  bool precedes_own_line(const Moves& moves) const { return std::ranges::count(lines_after(moves), moves.line) != 0; }

  std::string_view text(uint32_t line) const {
    return line - 1 < source_.size() ? std::string_view(source_[line - 1]) : "";
  }
  size_t indent(uint32_t line) const { return text(line).find_first_not_of(" \t"); }

  /// The header of the innermost loop around a line; 0 if there is none.
  uint32_t loop_around(uint32_t line) const {
    for (size_t depth = indent(line); line > 0 && depth > 0; --line) {
      const std::string_view words = trim(text(line));
      if (indent(line) >= depth || words.starts_with('#')) continue;
      if (words.starts_with("for ") || words.starts_with("while ")) return line;
      depth = indent(line);
    }
    return 0;
  }

  bool contradicts_source(const Moves& moves) const {
    std::set<uint32_t> before;
    for (const uint32_t from : ways_into(moves)) before.insert(lines_[from]);
    const auto is_header = [&](uint32_t line) { return indent(line) < indent(moves.line); };
    const bool enters_branch = std::ranges::any_of(before, is_header);
    // A branch is entered only from its header, and left only through a join.
    if (before.size() == 1 ? indent(*before.begin()) > indent(moves.line) : enters_branch) return true;

    const std::string_view words = trim(text(moves.line));
    if (words.starts_with("break") || words.starts_with("return")) {
      const uint32_t loop = loop_around(moves.line);
      if (loop != 0 && std::ranges::count(lines_after(moves), loop) != 0) return true;
    }
    // ptxas may remove all of an assignment but a jump that happens to follow it.
    const bool is_one_jump = moves.end == moves.first + 1 && flow_.behaviour(moves.first).is_jump;
    if (is_one_jump && words.find('=') != words.npos) return true;
    return flow_.starts_block(moves.first) && !enters_branch && precedes_own_line(moves);
  }

  const Flow& flow_;
  const PtxListing::Code& ptx_;
  std::span<const std::string> source_;
  std::vector<uint32_t> lines_;  ///< of each instruction
  std::vector<Moves> moves_;
  std::set<uint32_t> computing_;  ///< the lines that do more than move values
};

}  // namespace

void add_numba_fillers(SourceMap& map, uint32_t section, std::span<const std::string> source,
                       std::vector<bool>& fillers) {
  const ClearingFinder finder(map, section, source);
  const auto fill = [&](const auto& moves) {
    std::fill(fillers.begin() + moves.first, fillers.begin() + moves.end, true);
  };
  for (const auto& moves : finder.moves()) {
    if (finder.is_clearing(moves)) fill(moves);
  }
  for (const auto& moves : finder.moves()) {
    if (finder.repeats_line(moves, fillers)) fill(moves);
  }
}

}  // namespace warpstop::symbols
