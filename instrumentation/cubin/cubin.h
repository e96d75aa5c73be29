#pragma once

#include <elf.h>

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "instrumentation/cubin/attributes.h"
#include "support/bytes.h"

namespace warpstop::cubin {

/// An instruction of a cubin as it was compiled. It means the same wherever the code is loaded, and in every shadow.
struct CodeAddress {
  uint32_t section = 0;
  uint32_t offset = 0;

  CodeAddress operator+(int64_t bytes) const { return {section, static_cast<uint32_t>(offset + bytes)}; }
  auto operator<=>(const CodeAddress&) const = default;
};

struct Section {
  std::string_view name;
  Elf64_Shdr header{};
  ByteView data;  ///< empty for a section that takes no room in the file

  bool is_code() const { return (header.sh_flags & SHF_EXECINSTR) != 0 && name.starts_with(".text."); }
  /// N for `.nv.constantN` and `.nv.constantN.KERNEL`.
  std::optional<unsigned> constant_bank() const;
};

struct Symbol {
  std::string_view name;
  Elf64_Sym entry{};
  uint32_t section_index = SHN_UNDEF;  ///< which in a large cubin may not fit in the entry

  uint32_t section() const { return section_index; }
  bool is_defined() const { return section_index != SHN_UNDEF; }
  bool is_function() const { return ELF64_ST_TYPE(entry.st_info) == STT_FUNC; }
  bool is_section() const { return ELF64_ST_TYPE(entry.st_info) == STT_SECTION; }
  bool is_kernel() const { return is_function() && is_defined() && (entry.st_other & 0x10) != 0; }
  CodeAddress address() const { return {section(), static_cast<uint32_t>(entry.st_value)}; }
};

enum class RelocationType : uint32_t {
  kData32 = 0x01,
  kData64 = 0x02,
  kGeneric64 = 0x04,
  kImmediateLow = 0x38,   ///< bits 0-31 of an address, into an instruction's immediate
  kImmediateHigh = 0x39,  ///< bits 32-63
  kCallBeforeSm90 = 0x3a,
  kCall = 0x4b,
};

struct Relocation {
  uint64_t offset = 0;
  RelocationType type{};
  uint32_t symbol = 0;
  int64_t addend = 0;
  bool addend_in_place = false;  ///< from a REL section: the bytes at `offset` hold the addend
};

/// A `__device__`, `__managed__` or `__constant__` variable, or unnamed data such as a string literal.
struct Variable {
  const Symbol* symbol = nullptr;
  bool constant = false;
};

struct Parameter {
  uint32_t offset = 0;  ///< from the first parameter
  uint32_t size = 0;
};

/// What a launch needs to know of a kernel.
struct Kernel {
  static constexpr uint32_t kUnboundedStack = 0xffffffff;

  std::string_view name;
  uint32_t symbol = 0;
  uint32_t section = 0;
  uint32_t registers = 0;  ///< as declared; the top two are not usable
  uint32_t frame_size = 0;
  uint32_t stack_size = 0;     ///< with its callees' frames; kUnboundedStack under recursion
  uint32_t static_shared = 0;  ///< the size of its shared section, which on sm_90 and later includes the reserved part
  uint32_t barriers = 0;
  uint32_t parameter_base = 0;  ///< of the first parameter, in constant bank 0
  uint32_t parameter_size = 0;
  std::vector<Parameter> parameters;
  std::vector<Attribute> attributes;
};

/// A parsed, immutable cubin. All views point into the image that it owns, and all indexes in it have been checked.
class Cubin {
 public:
  /// Throws an Error that says what is malformed.
  static std::shared_ptr<const Cubin> parse(Bytes image);
  /// The same without a copy. The cubin keeps `owner`, which keeps the image.
  static std::shared_ptr<const Cubin> parse(ByteView image, std::shared_ptr<const void> owner);

  Cubin(const Cubin&) = delete;
  Cubin& operator=(const Cubin&) = delete;

  ByteView image() const { return image_; }
  const Elf64_Ehdr& header() const { return header_; }
  unsigned abi_version() const { return header_.e_ident[EI_ABIVERSION]; }
  unsigned sm() const { return (header_.e_flags >> (abi_version() >= 8 ? 8 : 0)) & 0xff; }

  const std::vector<Section>& sections() const { return sections_; }
  const std::vector<Symbol>& symbols() const { return symbols_; }
  std::optional<uint32_t> find_section(std::string_view name) const;
  const Symbol* find_symbol(std::string_view name) const;

  /// The relocations that apply to a section.
  std::vector<Relocation> relocations(uint32_t section) const;
  /// The records of a `.nv.info` section; none if there is no such section.
  std::vector<Attribute> attributes(std::string_view section) const;
  /// The sections that belong to a code section: its attributes, constant banks and shared memory.
  std::vector<uint32_t> companions(uint32_t code_section) const;

  std::vector<const Symbol*> kernel_symbols() const;
  /// Throws an Error if there is no such kernel.
  Kernel kernel(std::string_view name) const;
  std::vector<Variable> variables() const;
  /// The smallest function that holds an address: optimized kernels contain their callees.
  const Symbol* function_at(CodeAddress address) const;

 private:
  Cubin(ByteView image, std::shared_ptr<const void> owner);
  void read_sections();
  void read_symbols();

  ByteView image_;
  std::shared_ptr<const void> owner_;
  Elf64_Ehdr header_{};
  std::vector<Section> sections_;
  std::vector<Symbol> symbols_;
  std::unordered_map<std::string_view, uint32_t> section_by_name_, symbol_by_name_;
  std::unordered_multimap<uint32_t, uint32_t> attached_to_, functions_in_;
};

}  // namespace warpstop::cubin
