#pragma once

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "runtime/symbols/dwarf_entries.h"
#include "runtime/symbols/flow.h"
#include "runtime/symbols/line_table.h"
#include "runtime/symbols/prologues.h"

namespace warpstop::symbols {

/// A SourceFrame that is cheap to copy and compare.
struct Level {
  std::string_view symbol;
  uint32_t file = 0;  ///< index into LineTable::files()
  uint32_t line = 0;  ///< 0 if there is none
  uint64_t copy = 0;  ///< in a `-G` build, tells apart two calls that are inlined on one line

  auto operator<=>(const Level&) const = default;
};

/// Adjacent instructions with the same frames.
struct Run {
  uint32_t begin = 0, end = 0;
  std::vector<Level> levels;  ///< innermost first, and last the real function. Never empty
};

/// Joins the symbol table, the line table and the entries of a `-G` build into the frames of each instruction.
class SourceMap {
 public:
  explicit SourceMap(const cubin::Cubin& cubin) : cubin_(cubin) {}

  const cubin::Cubin& cubin() const { return cubin_; }
  const LineTable& lines();
  bool has_entries() const;
  /// Null unless has_entries().
  const DwarfEntries* entries();
  /// False where a section was compiled with `-G`.
  bool is_optimized(uint32_t section);

  const Flow& flow(uint32_t section);

  /// All of a code section, in order.
  const std::vector<Run>& runs(uint32_t section);
  /// Throws an Error if the address is outside the code.
  const Run& run_at(cubin::CodeAddress address);
  cubin::CodeAddress function_start(cubin::CodeAddress address) const;
  cubin::CodeAddress body_start(cubin::CodeAddress address);

 private:
  cubin::CodeAddress find_body(cubin::CodeAddress start);
  std::vector<uint32_t> boundaries(uint32_t section);
  std::vector<Level> levels_at(cubin::CodeAddress address);
  void add_inlined_entries(cubin::CodeAddress address, cubin::CodeAddress row, std::vector<Level>& levels);
  void set_line(Level& level, const Die& die, unsigned file_attribute, unsigned line_attribute);
  const LineTable::Sequence* sequence_at(cubin::CodeAddress address);

  const cubin::Cubin& cubin_;
  std::optional<LineTable> lines_;
  std::unique_ptr<DwarfEntries> entries_;
  std::optional<Prologues> prologues_;
  std::map<uint32_t, std::vector<Run>> runs_;
  std::map<uint32_t, Flow> flows_;
  std::map<cubin::CodeAddress, cubin::CodeAddress> bodies_;
};

}  // namespace warpstop::symbols
