#pragma once

#include <map>
#include <set>
#include <span>
#include <vector>

#include "runtime/symbols/source_map.h"
#include "runtime/symbols/source_outline.h"

namespace warpstop::symbols {

/// Which of the locations that DWARF gives a variable hold its value at an instruction.
///
/// A location list follows the order of addresses, not of execution: in an `else` it still names the register that the
/// `if` branch assigned, and a parameter's first entry reaches back to its function's start. So an entry is read only
/// as an assignment at the place where it begins, and a location is trusted where every path brings that value to it.
///
/// nvcc also drops the record of some assignments, and moves that of others up to where their value is computed. The
/// source, if it can be read, shows those. It only ever takes trust away.
class ReachingValues {
 public:
  using Expression = std::span<const Dwarf_Op>;

  /// `scope` is any place where the variable is visible. `ordinal` is its position if it is a parameter.
  /// `assignments` are those that the source shows.
  ReachingValues(SourceMap& map, const Die& variable, Scope scope, std::optional<size_t> ordinal,
                 std::vector<SourceOutline::Assignment> assignments);

  /// Each distinct location once. A constant that has no expression has one empty location.
  const std::vector<Expression>& locations() const { return locations_; }

  enum class Verdict : uint8_t { kHolds, kDoesNotHold, kUnrecorded };
  /// Whether a location holds the value just before an instruction.
  Verdict judge(uint32_t location, uint32_t instruction) const;

 private:
  static constexpr uint32_t kNowhere = UINT32_MAX;

  struct Step {
    enum class Kind : uint8_t {
      kAssign,     ///< the variable takes the value in `location`, or becomes unknown if that is kNowhere
      kOverwrite,  ///< `location` is written, and the variable is not
    };
    Kind kind = Kind::kAssign;
    uint32_t location = kNowhere;
    uint32_t copied = kNowhere;  ///< the location that `location` is a copy of, if the statement was a move
    bool doubted = false;        ///< the source assigns nothing here, so only a copy of the value is believed
    uint32_t ptx_line = 0;
  };
  /// An assignment of the source that left no record. A thread makes it on leaving `before` or on entering `after`.
  struct Unrecorded {
    LineSpan before, after;
  };
  /// Steps lie just before an instruction, at twice its number, or just after it, at the next slot.
  using Slot = uint32_t;

  uint32_t location_of(Expression expression);
  uint32_t location_of_register(std::string_view name) const;
  void add_definitions(const std::vector<Die::LocationEntry>& entries, const std::vector<uint32_t>& locations);
  bool move_to_join(Slot slot, uint32_t location);
  void add_entries(const std::vector<Die::LocationEntry>& entries, const std::vector<uint32_t>& locations);

  static Verdict undo(const Step& step, std::set<uint32_t>& needed);

  void compare_with(std::vector<SourceOutline::Assignment> assignments, std::optional<size_t> ordinal);
  void add_unrecorded(const SourceOutline::Assignment& assignment);
  bool is_made_by(const SourceOutline::Assignment& assignment, Slot slot, const Step& step) const;
  bool computes_more(LineSpan statement, uint32_t from) const;
  bool is_passed_in(Slot slot, const Step& step, size_t ordinal) const;
  uint32_t line_at(uint32_t instruction) const;
  uint32_t line_of(Slot slot) const;
  bool has_code(LineSpan lines) const;
  bool passes_unrecorded(uint32_t from, uint32_t to) const;

  SourceMap& map_;
  uint32_t section_;
  const Flow& flow_;
  const PtxListing::Code& ptx_;
  Level frame_;   ///< the variable's function or inlined call
  size_t depth_;  ///< of that, counting the real function as 1

  std::vector<Expression> locations_;
  std::map<std::string, uint32_t, std::less<>> by_register_;
  std::multimap<Slot, Step> steps_;
  std::vector<Unrecorded> unrecorded_;
};

}  // namespace warpstop::symbols
