#pragma once

#include <elfutils/libdw.h>

#include <map>
#include <optional>
#include <span>
#include <string>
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
  bool is_class() const;  ///< or a struct or a union

  bool has(unsigned attribute) const;
  std::optional<uint64_t> number(unsigned attribute) const;  ///< sign-extended if its form is signed
  std::optional<ByteView> block(unsigned attribute) const;
  std::string_view text(unsigned attribute) const;
  std::optional<Die> reference(unsigned attribute) const;
  std::string_view symbol() const;  ///< its linkage name, or else its name
  std::optional<CodeRange> range() const;
  /// A location expression that is not a list.
  std::span<const Dwarf_Op> expression(unsigned attribute) const;

  struct LocationEntry {
    uint32_t begin = 0, end = 0;  ///< they may be equal
    std::span<const Dwarf_Op> expression;
    bool begins_exactly =
        false;  ///< else it may begin later: a parameter's first entry reaches back to its function's start
  };
  /// A variable's locations in a code section, in the order of its list. A single one covers the whole section.
  std::vector<LocationEntry> location_entries(uint32_t section) const;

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

  /// The children of all compilation units and of the namespaces in them, and the types that classes declare.
  const std::vector<Die>& top_level() const { return top_level_; }
  /// The namespaces and classes around one of those, outermost first. nvcc records none.
  std::vector<std::string> scopes_of(const Die& die) const;
  /// The function at an address, then each lexical block and inlined call in it that holds the address.
  /// Empty if the function has no entry. `excluded` are the offsets of entries to pass over.
  std::vector<Die> scopes_at(cubin::CodeAddress address, std::span<const uint64_t> excluded = {}) const;
  /// The ranges of all inlined calls in a section.
  std::vector<CodeRange> inlined_ranges(uint32_t section) const;

 private:
  void index_units();
  void index_children(const Die& parent, size_t depth);

  Bytes image_;  ///< a copy of the cubin, relocated
  std::unique_ptr<Elf, int (*)(Elf*)> elf_;
  std::unique_ptr<Dwarf, int (*)(Dwarf*)> dwarf_;
  std::vector<Die> top_level_;
  std::map<uint64_t, Die> parents_;  ///< by the child's offset, unless that is a unit's
  std::multimap<uint32_t, Die> functions_by_section_;
};

}  // namespace warpstop::symbols
