#pragma once

#include <elfutils/libdw.h>

#include <map>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "instrumentation/cubin/cubin.h"

namespace warpstop::symbols {

struct CodeRange {
  uint32_t section = 0, begin = 0, end = 0;

  bool contains(cubin::CodeAddress at) const { return at.section == section && begin <= at.offset && at.offset < end; }
};

/// A debugging information entry. Attributes are also looked for in its abstract origin; one that is missing or
/// unreadable comes back empty. It must not outlive its DwarfEntries.
class Die {
 public:
  explicit Die(Dwarf_Die die) : die_(die) {}

  uint64_t offset() const;
  int tag() const;
  std::vector<Die> children() const;
  Die unit() const;

  std::optional<uint64_t> number(unsigned attribute) const;  ///< sign-extended if its form is signed
  std::optional<ByteView> block(unsigned attribute) const;
  std::string_view text(unsigned attribute) const;
  std::optional<Die> reference(unsigned attribute) const;
  std::string_view symbol() const;  ///< its linkage name, or else its name
  std::optional<CodeRange> range() const;
  /// A location expression; if the attribute is a list, the one that holds at an address.
  std::span<const Dwarf_Op> expression(unsigned attribute, cubin::CodeAddress address = {}) const;

 private:
  mutable Dwarf_Die die_;  // libdw caches its abbreviation in it
};

/// The `.debug_info` of a `-G` build, read through libdw.
class DwarfEntries {
 public:
  /// Nesting of scopes and of types beyond this is taken to be malformed.
  static constexpr unsigned kDeepest = 200;

  explicit DwarfEntries(const cubin::Cubin& cubin);
  ~DwarfEntries();
  DwarfEntries(const DwarfEntries&) = delete;
  DwarfEntries& operator=(const DwarfEntries&) = delete;

  /// The children of all compilation units.
  const std::vector<Die>& top_level() const { return top_level_; }
  /// The function at an address, then each lexical block and inlined call in it that holds the address.
  /// Empty if the function has no entry.
  std::vector<Die> scopes_at(cubin::CodeAddress address) const;
  /// The ranges of all inlined calls in a section.
  std::vector<CodeRange> inlined_ranges(uint32_t section) const;

 private:
  void index_units();

  Bytes image_;  ///< a copy of the cubin, relocated
  std::unique_ptr<Elf, int (*)(Elf*)> elf_;
  std::unique_ptr<Dwarf, int (*)(Dwarf*)> dwarf_;
  std::vector<Die> top_level_;
  std::multimap<uint32_t, Die> functions_by_section_;
};

}  // namespace warpstop::symbols
