#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/symbols/line_table.h"

namespace warpstop::symbols {

/// The number that a text begins with; 0 if it begins with none.
uint64_t leading_number(std::string_view text, int base = 10);

/// One line of PTX, taken apart as far as debugging needs.
struct PtxStatement {
  std::string_view opcode;  ///< `ld.param.u32`. Empty for a label, a directive, or a line of several instructions
  std::vector<std::string_view> results;  ///< the registers that it writes: `%r1`
  std::vector<std::string_view> inputs;   ///< its other operands, without brackets

  static PtxStatement parse(std::string_view text);

  bool is(std::string_view instruction) const { return opcode.substr(0, opcode.find('.')) == instruction; }
  /// The register that it copies, if that is all that it does.
  std::optional<std::string_view> copied() const;
};

/// The name of a PTX register, from the number that DWARF packs it into.
std::string ptx_register_name(uint64_t number);

/// The PTX that a cubin was assembled from, which `-G` and `-lineinfo` keep in it, and the line of it that each machine
/// instruction came from. Comments and `.loc` directives have been blanked. `-G` code follows it statement by
/// statement.
class PtxListing {
 public:
  /// The part of it that one code section came from.
  struct Code {
    std::span<const std::string_view> text;  ///< line N is at N - 1
    std::vector<uint32_t> lines;             ///< by the instruction's number; 0 where that is not known

    /// An empty one for a line that does not exist.
    PtxStatement statement(uint32_t line) const;
    PtxStatement statement_of(uint32_t instruction) const { return statement(lines[instruction]); }
    /// Whether no `.loc` stands between an instruction's statement and its block's label. ptxas may have removed the
    /// code before it, so only the PTX shows that it goes on with that line.
    bool has_no_loc(uint32_t instruction) const;
  };

  /// A statement that writes a register, with its instructions from `first` up to `next`. It may have none.
  struct Definition {
    uint32_t line = 0, first = 0, next = 0;
  };
  using Definitions = std::multimap<std::string_view, Definition, std::less<>>;

  explicit PtxListing(const cubin::Cubin& cubin) : cubin_(cubin), table_(cubin, ".nv_debug_line_sass") {}

  const Code& code(uint32_t section);
  /// Of a `-G` function, by register.
  const Definitions& definitions(uint32_t section);
  /// Each branch moves a value into such a register, and their join takes it out. nvcc lists it for every variable that
  /// one of those values ever belonged to, as for `b` in `a = c ? b : 0`, so its entries in DWARF are no evidence.
  bool carries_into_join(uint32_t section, std::string_view name);
  /// The statement that computed a register's value, before any copies of it. An empty one if there may be several.
  PtxStatement origin(uint32_t section, std::string_view name);
  /// The offset of the first instruction after those that put the parameters of a `-G` function in their places. The
  /// source line table cannot tell that when a body begins on the line that its function is declared on.
  std::optional<uint32_t> prologue_end(uint32_t section);

 private:
  const std::vector<std::string_view>& text_of(uint32_t file);

  const cubin::Cubin& cubin_;
  LineTable table_;
  std::map<uint32_t, std::vector<std::string_view>> texts_;
  std::map<uint32_t, Code> codes_;
  std::map<uint32_t, Definitions> definitions_;
};

}  // namespace warpstop::symbols
