#pragma once

#include <map>
#include <optional>
#include <vector>

#include "runtime/symbols/source_map.h"
#include "runtime/symbols/variable.h"

namespace warpstop::symbols {

/// A machine register or a spill slot, in the encoding that the register map and the call frame table share.
/// None for a kind that is not understood.
std::optional<Piece> decode_machine_register(uint64_t code);

/// `.nv_debug_info_reg_sass`: where the PTX registers, which DWARF puts variables in, are in the machine.
class RegisterMap {
 public:
  explicit RegisterMap(SourceMap& map);

  /// Each place that has the first `size` bytes of a PTX register just before an instruction, such as a machine
  /// register and its spill slot.
  std::vector<std::vector<Piece>> find_all(cubin::CodeAddress address, std::string_view name, uint64_t size) const;

 private:
  struct Entry {
    uint32_t word = 0;
    Piece piece;
    uint32_t start = 0, end = 0;  ///< offsets in the function, both inclusive

    bool covers(uint32_t offset) const { return start <= offset && offset <= end; }
  };
  using Entries = std::multimap<std::string_view, Entry>;

  static void read_entries(ByteReader& reader, Entries* entries);
  const Entries& entries_of(std::string_view function) const;
  bool is_overwritten(const Entry& entry, std::string_view name, cubin::CodeAddress address, uint32_t size) const;
  bool has_gap(const Entry& entry, std::string_view name, cubin::CodeAddress address) const;
  std::vector<Entry> live_entries(cubin::CodeAddress address, std::string_view name) const;

  SourceMap& map_;
  std::map<std::string_view, ByteReader> unread_;  ///< by function, at its entries
  mutable std::map<std::string_view, Entries> read_;
};

}  // namespace warpstop::symbols
