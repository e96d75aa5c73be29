#include "instrumentation/cubin/cubin.h"

#include <algorithm>
#include <charconv>

#include "support/error.h"
#include "support/text.h"

namespace warpstop::cubin {
namespace {

// On sm_100 and later a second, "Mercury" description of the module shadows the real sections. It is never read.
constexpr uint64_t kMercuryFlag = 0x10000000;
// Unlinked objects give these types to sections that take no room in the file.
constexpr uint32_t kUnlinkedGlobal = 0x70000007, kUnlinkedLocal = 0x70000009, kUnlinkedShared = 0x7000000a;

bool takes_no_room(const Elf64_Shdr& header) {
  const uint32_t type = header.sh_type;
  return type == SHT_NULL || type == SHT_NOBITS || type == kUnlinkedGlobal || type == kUnlinkedLocal ||
         type == kUnlinkedShared;
}

bool holds_relocations(const Elf64_Shdr& header) { return header.sh_type == SHT_REL || header.sh_type == SHT_RELA; }

/// A word for each symbol of a table, if any of them is in a section whose index needs one.
ByteView large_section_indexes(const std::vector<Section>& sections, uint32_t symbol_table) {
  const auto found = std::ranges::find_if(sections, [&](const Section& section) {
    return section.header.sh_type == SHT_SYMTAB_SHNDX && section.header.sh_link == symbol_table;
  });
  return found == sections.end() ? ByteView() : found->data;
}

// ptxas leaves stale words in that table for the other symbols, and it writes SHN_LORESERVE itself as a plain index.
uint32_t section_of(const Elf64_Sym& entry, uint32_t symbol, ByteView large_indexes) {
  if (entry.st_shndx <= SHN_LORESERVE) return entry.st_shndx;
  if (entry.st_shndx != SHN_XINDEX) throw Error("malformed cubin: symbol {} is in no section", symbol);
  return ByteReader(large_indexes, "cubin table of section indexes").seek(sizeof(uint32_t) * symbol).read<uint32_t>();
}

void read_parameter(const Attribute& attribute, Kernel& kernel) {
  constexpr uint32_t kMostParameters = 32768;
  const uint32_t ordinal = attribute.word(1) & 0xffff;
  const uint32_t size = attribute.id == AttributeId::kParameter ? attribute.word(2) >> 18 : attribute.word(2) & 0xffff;
  if (ordinal >= kMostParameters) throw Error("malformed cubin: parameter number {}", ordinal);
  if (kernel.parameters.size() <= ordinal) kernel.parameters.resize(ordinal + 1);
  kernel.parameters[ordinal] = {attribute.word(1) >> 16, size};
  kernel.parameter_size = std::max(kernel.parameter_size, kernel.parameters[ordinal].offset + size);
}

}  // namespace

std::optional<unsigned> Section::constant_bank() const {
  constexpr std::string_view kPrefix = ".nv.constant";
  unsigned bank = 0;
  if (!name.starts_with(kPrefix)) return std::nullopt;
  if (std::from_chars(name.data() + kPrefix.size(), name.data() + name.size(), bank).ec != std::errc()) return {};
  return bank;
}

std::shared_ptr<const Cubin> Cubin::parse(Bytes image) {
  const auto kept = std::make_shared<const Bytes>(std::move(image));
  return parse(*kept, kept);
}

std::shared_ptr<const Cubin> Cubin::parse(ByteView image, std::shared_ptr<const void> owner) {
  return std::shared_ptr<const Cubin>(new Cubin(image, std::move(owner)));
}

Cubin::Cubin(ByteView image, std::shared_ptr<const void> owner) : image_(image), owner_(std::move(owner)) {
  if (image_.size() < sizeof header_ || std::memcmp(image_.data(), ELFMAG, SELFMAG) != 0) {
    throw Error("not a cubin: it has no ELF header");
  }
  header_ = ByteReader(image_, "cubin").read<Elf64_Ehdr>();
  if (header_.e_machine != EM_CUDA || header_.e_ident[EI_CLASS] != ELFCLASS64) {
    throw Error("not a cubin: it is an ELF file for another machine (cuobjdump -xelf extracts a program's cubins)");
  }
  read_sections();
  read_symbols();
}

void Cubin::read_sections() {
  ByteReader table(image_, "cubin");
  table.seek(header_.e_shoff);
  // A count or an index that is too large for the ELF header is in the header of section 0.
  const Elf64_Shdr first = header_.e_shoff == 0 ? Elf64_Shdr{} : ByteReader(table).read<Elf64_Shdr>();
  const uint64_t count = header_.e_shnum == 0 ? first.sh_size : header_.e_shnum;
  const uint32_t names_index = header_.e_shstrndx == SHN_XINDEX ? first.sh_link : header_.e_shstrndx;
  for (uint64_t i = 0; i < count; ++i) {
    Section& section = sections_.emplace_back(Section{.header = table.read<Elf64_Shdr>()});
    if (takes_no_room(section.header)) continue;
    section.data = ByteReader(image_, "cubin").seek(section.header.sh_offset).take(section.header.sh_size);
  }
  if (names_index >= sections_.size()) throw Error("malformed cubin: it has no section names");
  ByteReader names(sections_[names_index].data, "cubin section name");
  for (uint32_t i = 0; i < sections_.size(); ++i) {
    Section& section = sections_[i];
    section.name = names.seek(section.header.sh_name).string();
    if ((section.header.sh_flags & kMercuryFlag) != 0 && section.name.find("merc.") != std::string_view::npos) continue;
    section_by_name_.emplace(section.name, i);
    if (!section.is_code() && section.header.sh_type != SHT_SYMTAB) attached_to_.emplace(section.header.sh_info, i);
  }
}

void Cubin::read_symbols() {
  const std::optional<uint32_t> table = find_section(".symtab");
  if (!table || sections_[*table].header.sh_link >= sections_.size()) throw Error("malformed cubin: it has no symbols");
  ByteReader names(sections_[sections_[*table].header.sh_link].data, "cubin symbol name");
  const ByteView large_indexes = large_section_indexes(sections_, *table);
  for (ByteReader reader(sections_[*table].data, "cubin symbol table"); !reader.at_end();) {
    const auto index = static_cast<uint32_t>(symbols_.size());
    Symbol& symbol = symbols_.emplace_back(Symbol{.entry = reader.read<Elf64_Sym>()});
    symbol.name = names.seek(symbol.entry.st_name).string();
    symbol.section_index = section_of(symbol.entry, index, large_indexes);
    if (symbol.section() >= sections_.size()) throw Error("malformed cubin: symbol {} is in no section", index);
    if (!symbol.is_section()) symbol_by_name_.emplace(symbol.name, index);
    if (symbol.is_function() && symbol.is_defined()) functions_in_.emplace(symbol.section(), index);
  }
}

std::optional<uint32_t> Cubin::find_section(std::string_view name) const {
  const auto found = section_by_name_.find(name);
  return found == section_by_name_.end() ? std::nullopt : std::optional(found->second);
}

const Symbol* Cubin::find_symbol(std::string_view name) const {
  const auto found = symbol_by_name_.find(name);
  return found == symbol_by_name_.end() ? nullptr : &symbols_[found->second];
}

std::vector<Relocation> Cubin::relocations(uint32_t section) const {
  std::vector<Relocation> all;
  for (auto [at, end] = attached_to_.equal_range(section); at != end; ++at) {
    const Section& table = sections_[at->second];
    if (!holds_relocations(table.header)) continue;
    const bool in_place = table.header.sh_type == SHT_REL;
    for (ByteReader reader(table.data, "cubin relocation"); !reader.at_end();) {
      const auto entry = reader.read<Elf64_Rel>();
      const auto symbol = static_cast<uint32_t>(ELF64_R_SYM(entry.r_info));
      if (symbol >= symbols_.size()) throw Error("malformed cubin: a relocation names symbol {}", symbol);
      all.push_back({entry.r_offset, static_cast<RelocationType>(ELF64_R_TYPE(entry.r_info)), symbol,
                     in_place ? 0 : reader.read<int64_t>(), in_place});
    }
  }
  std::ranges::stable_sort(all, {}, &Relocation::offset);
  return all;
}

std::vector<Attribute> Cubin::attributes(std::string_view section) const {
  const std::optional<uint32_t> index = find_section(section);
  return index ? parse_attributes(sections_[*index].data) : std::vector<Attribute>();
}

std::vector<uint32_t> Cubin::companions(uint32_t code_section) const {
  std::vector<uint32_t> all;
  for (auto [at, end] = attached_to_.equal_range(code_section); at != end; ++at) {
    if (sections_[at->second].name.starts_with(".nv.")) all.push_back(at->second);
  }
  std::ranges::sort(all);
  return all;
}

std::vector<const Symbol*> Cubin::kernel_symbols() const {
  std::vector<const Symbol*> kernels;
  for (const Symbol& symbol : symbols_) {
    if (symbol.is_kernel()) kernels.push_back(&symbol);
  }
  return kernels;
}

Kernel Cubin::kernel(std::string_view name) const {
  const Symbol* symbol = find_symbol(name);
  if (symbol == nullptr || !symbol->is_kernel()) throw Error("the cubin has no kernel named {}", printable(name));
  Kernel kernel{symbol->name, static_cast<uint32_t>(symbol - symbols_.data()), symbol->section()};
  if (!sections_[kernel.section].is_code()) throw Error("malformed cubin: kernel {} has no code", printable(name));

  // Older cubins keep both counts in the section header; an attribute, where there is one, agrees.
  kernel.registers = sections_[kernel.section].header.sh_info >> 24;
  kernel.barriers = (sections_[kernel.section].header.sh_flags >> 20) & 0x1f;
  for (const Attribute& attribute : attributes(".nv.info")) {
    if (attribute.payload.size() != 8 || attribute.word(0) != kernel.symbol) continue;
    if (attribute.id == AttributeId::kRegisterCount) kernel.registers = attribute.word(1);
    if (attribute.id == AttributeId::kFrameSize) kernel.frame_size = attribute.word(1);
    if (attribute.id == AttributeId::kMinStackSize) kernel.stack_size = attribute.word(1);
  }
  if (kernel.registers > 255) throw Error("malformed cubin: a kernel has {} registers", kernel.registers);

  kernel.attributes = attributes(fmt::format(".nv.info.{}", name));
  for (const Attribute& attribute : kernel.attributes) {
    switch (attribute.id) {
      case AttributeId::kBarrierCount: kernel.barriers = attribute.value; break;
      case AttributeId::kParameterBank: kernel.parameter_base = attribute.word(1) & 0xffff; break;
      case AttributeId::kParameter:
      case AttributeId::kLargeParameter: read_parameter(attribute, kernel); break;
      default: break;
    }
  }
  if (const auto shared = find_section(fmt::format(".nv.shared.{}", name))) {
    kernel.static_shared = static_cast<uint32_t>(sections_[*shared].header.sh_size);
  }
  return kernel;
}

std::vector<Variable> Cubin::variables() const {
  std::vector<Variable> all;
  for (const Symbol& symbol : symbols_) {
    if (symbol.is_section() || symbol.is_function() || symbol.entry.st_size == 0) continue;
    const std::string_view home = sections_[symbol.section()].name;
    if (home == ".nv.constant3" || home.starts_with(".nv.global")) all.push_back({&symbol, home == ".nv.constant3"});
  }
  return all;
}

const Symbol* Cubin::function_at(CodeAddress address) const {
  const Symbol* best = nullptr;
  for (auto [at, end] = functions_in_.equal_range(address.section); at != end; ++at) {
    const Symbol& symbol = symbols_[at->second];
    const bool holds = address.offset - symbol.entry.st_value < symbol.entry.st_size;
    if (holds && (best == nullptr || symbol.entry.st_size < best->entry.st_size)) best = &symbol;
  }
  return best;
}

}  // namespace warpstop::cubin
