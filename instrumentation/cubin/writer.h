#pragma once

#include <string>
#include <vector>

#include "instrumentation/cubin/cubin.h"

namespace warpstop::cubin {

/// Builds a new cubin, section by section. The string and symbol tables are its own business.
class Writer {
 public:
  static constexpr uint32_t kSymbolTable = 3;

  /// The new file is for the same architecture and ABI as `like`.
  explicit Writer(const Cubin& like);

  /// Both return the new index. A section without data keeps its header's size.
  uint32_t add_section(std::string_view name, const Elf64_Shdr& header, Bytes data = {});
  uint32_t add_symbol(std::string_view name, Elf64_Sym entry);
  /// For any section, even one whose index does not fit in the entry.
  uint32_t add_symbol_in(uint32_t section, std::string_view name, Elf64_Sym entry);
  uint32_t add_section_symbol(uint32_t section);
  /// Those whose addend is in place go into a REL section, and the others into a RELA one.
  void add_relocations(uint32_t section, std::span<const Relocation> relocations);

  Elf64_Shdr& header(uint32_t section) { return sections_.at(section).header; }
  void set_data(uint32_t section, Bytes data) { sections_.at(section).data = std::move(data); }

  Bytes finish();

 private:
  struct Part {
    std::string name;
    Elf64_Shdr header;
    Bytes data;
  };
  void add_relocation_table(uint32_t section, bool has_addends, Bytes table);
  void add_large_indexes();
  uint32_t add_string(uint32_t table, std::string_view text);

  Elf64_Ehdr header_;
  std::vector<Part> sections_;
  std::vector<uint32_t> large_indexes_;  // of sections, by symbol
};

}  // namespace warpstop::cubin
