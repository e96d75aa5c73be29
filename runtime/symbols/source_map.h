#pragma once

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "runtime/symbols/dwarf_entries.h"
#include "runtime/symbols/flow.h"
#include "runtime/symbols/line_table.h"
#include "runtime/symbols/ptx_listing.h"
#include "runtime/symbols/source_outline.h"
#include "runtime/symbols/sources.h"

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
  SourceMap(const cubin::Cubin& cubin, std::shared_ptr<Sources> sources)
      : cubin_(cubin), sources_(std::move(sources)) {}

  const cubin::Cubin& cubin() const { return cubin_; }
  const LineTable& lines();
  bool has_entries() const;
  /// Null unless has_entries().
  const DwarfEntries* entries();
  /// False where a section was compiled with `-G`.
  bool is_optimized(uint32_t section);

  const Flow& flow(uint32_t section);
  PtxListing& ptx();
  /// Whether an instruction has its line only for want of one of its own, so that no thread enters the line there.
  bool is_filler(uint32_t section, uint32_t number);
  bool only_fills(uint32_t section, const Run& run);
  /// The first instruction from an address on that is no filler, as far as its block and its calls go.
  cubin::CodeAddress past_fillers(cubin::CodeAddress address);
  /// As DwarfEntries::scopes_at(), but without inlined calls whose range only passes over the address.
  std::vector<Die> scopes_at(cubin::CodeAddress address);

  /// The index in LineTable::files() of the file that an entry names.
  std::optional<uint32_t> file_of(const Die& die, unsigned attribute);
  /// The outline of the file that declares an entry. Null if that cannot be read, or has been edited since it was
  /// compiled.
  const SourceOutline* outline_of(const Die& die);
  /// The same, by its index in LineTable::files().
  const SourceOutline* outline(uint32_t file);
  /// Tells the Sources that a variable is being read with no outline.
  void note_unchecked(const Die& variable);
  /// A file as it is now, even if it has been edited. Null if it cannot be read.
  std::shared_ptr<const SourceText> source(uint32_t file);
  /// The same, for the file that declares an entry.
  std::shared_ptr<const SourceText> source_of(const Die& die);

  /// All of a code section, in order.
  const std::vector<Run>& runs(uint32_t section);
  /// Throws an Error if the address is outside the code.
  const Run& run_at(cubin::CodeAddress address);
  cubin::CodeAddress function_start(cubin::CodeAddress address) const;
  cubin::CodeAddress body_start(cubin::CodeAddress address);

 private:
  std::vector<bool> fillers_of(uint32_t section);
  cubin::CodeAddress find_body(cubin::CodeAddress start);
  std::vector<uint32_t> boundaries(uint32_t section);
  /// The instructions of optimized code that the line table gives the wrong frames, with the right ones.
  std::map<uint32_t, std::vector<Level>> corrections(uint32_t section);
  std::vector<Level> levels_at(cubin::CodeAddress address);
  bool is_callers_code(const std::vector<Die>& path, cubin::CodeAddress address);
  void add_inlined_entries(cubin::CodeAddress address, cubin::CodeAddress row, std::vector<Level>& levels);
  void set_line(Level& level, const Die& die, unsigned file_attribute, unsigned line_attribute);
  const LineTable::Sequence* sequence_at(cubin::CodeAddress address);

  const cubin::Cubin& cubin_;
  std::optional<LineTable> lines_;
  std::unique_ptr<DwarfEntries> entries_;
  std::optional<PtxListing> ptx_;
  std::shared_ptr<Sources> sources_;
  std::map<uint32_t, SourceOutline> outlines_;
  std::map<uint32_t, std::vector<bool>> fillers_;
  std::map<uint32_t, std::vector<Run>> runs_;
  std::map<uint32_t, Flow> flows_;
  std::map<cubin::CodeAddress, cubin::CodeAddress> bodies_;
};

}  // namespace warpstop::symbols
