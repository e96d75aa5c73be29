#include "instrumentation/cubin/writer.h"

#include <algorithm>

namespace warpstop::cubin {
namespace {

constexpr uint32_t kSectionNames = 1, kSymbolNames = 2;

}  // namespace

Writer::Writer(const Cubin& like) : header_(like.header()) {
  add_section("", {});
  add_section(".shstrtab", {.sh_type = SHT_STRTAB, .sh_addralign = 1}, Bytes(1));
  add_section(".strtab", {.sh_type = SHT_STRTAB, .sh_addralign = 1}, Bytes(1));
  add_section(".symtab",
              {.sh_type = SHT_SYMTAB, .sh_link = kSymbolNames, .sh_addralign = 8, .sh_entsize = sizeof(Elf64_Sym)});
  add_symbol("", {});
}

uint32_t Writer::add_string(uint32_t table, std::string_view text) {
  Bytes& strings = sections_[table].data;
  const auto start = static_cast<uint32_t>(text.empty() ? 0 : strings.size());
  append(strings, std::as_bytes(std::span(text)));
  strings.push_back(std::byte{0});
  return start;
}

uint32_t Writer::add_section(std::string_view name, const Elf64_Shdr& header, Bytes data) {
  sections_.push_back({std::string(name), header, std::move(data)});
  return static_cast<uint32_t>(sections_.size() - 1);
}

uint32_t Writer::add_symbol(std::string_view name, Elf64_Sym entry) {
  Part& table = sections_[kSymbolTable];
  const auto index = static_cast<uint32_t>(table.data.size() / sizeof entry);
  entry.st_name = add_string(kSymbolNames, name);
  append(table.data, bytes_of(entry));
  if (ELF64_ST_BIND(entry.st_info) == STB_LOCAL) table.header.sh_info = index + 1;
  return index;
}

uint32_t Writer::add_symbol_in(uint32_t section, std::string_view name, Elf64_Sym entry) {
  entry.st_shndx = section < SHN_LORESERVE ? section : SHN_XINDEX;
  const uint32_t index = add_symbol(name, entry);
  if (entry.st_shndx == SHN_XINDEX) {
    large_indexes_.resize(index);
    large_indexes_.push_back(section);
  }
  return index;
}

uint32_t Writer::add_section_symbol(uint32_t section) {
  return add_symbol_in(section, sections_.at(section).name, {.st_info = ELF64_ST_INFO(STB_LOCAL, STT_SECTION)});
}

void Writer::add_large_indexes() {
  large_indexes_.resize(sections_[kSymbolTable].data.size() / sizeof(Elf64_Sym));
  const ByteView table = std::as_bytes(std::span(large_indexes_));
  add_section(".symtab_shndx",
              {.sh_type = SHT_SYMTAB_SHNDX, .sh_link = kSymbolTable, .sh_addralign = 4, .sh_entsize = sizeof(uint32_t)},
              Bytes(table.begin(), table.end()));
}

void Writer::add_relocations(uint32_t section, std::span<const Relocation> relocations) {
  Bytes in_place, with_addends;
  for (const Relocation& relocation : relocations) {
    const uint64_t info = ELF64_R_INFO(relocation.symbol, static_cast<uint32_t>(relocation.type));
    if (relocation.addend_in_place) {
      append(in_place, bytes_of(Elf64_Rel{relocation.offset, info}));
    } else {
      append(with_addends, bytes_of(Elf64_Rela{relocation.offset, info, relocation.addend}));
    }
  }
  add_relocation_table(section, false, std::move(in_place));
  add_relocation_table(section, true, std::move(with_addends));
}

void Writer::add_relocation_table(uint32_t section, bool has_addends, Bytes table) {
  if (table.empty()) return;
  add_section((has_addends ? ".rela" : ".rel") + sections_.at(section).name,
              {.sh_type = static_cast<Elf64_Word>(has_addends ? SHT_RELA : SHT_REL),
               .sh_flags = SHF_INFO_LINK,
               .sh_link = kSymbolTable,
               .sh_info = section,
               .sh_addralign = 8,
               .sh_entsize = has_addends ? sizeof(Elf64_Rela) : sizeof(Elf64_Rel)},
              std::move(table));
}

Bytes Writer::finish() {
  if (!large_indexes_.empty()) add_large_indexes();
  header_.e_type = ET_EXEC;
  // The top byte of the flags is the index of the note that describes the target.
  for (uint32_t index = 0; index < sections_.size(); ++index) {
    if (sections_[index].name.starts_with(".note.nv.cu")) header_.e_flags = (header_.e_flags & 0xffffff) | index << 24;
  }
  for (Part& section : sections_) section.header.sh_name = add_string(kSectionNames, section.name);
  Bytes image(sizeof header_);
  for (Part& section : std::span(sections_).subspan(1)) {
    image.resize(round_up(image.size(), std::clamp<uint64_t>(section.header.sh_addralign, 1, 4096)));
    section.header.sh_offset = image.size();
    if (section.header.sh_type != SHT_NOBITS) section.header.sh_size = section.data.size();
    append(image, section.data);
  }
  image.resize(round_up(image.size(), 8));
  // The driver needs no program headers.
  header_.e_phoff = header_.e_phnum = 0;
  header_.e_shoff = image.size();
  const bool count_fits = sections_.size() < SHN_LORESERVE;
  header_.e_shnum = count_fits ? sections_.size() : 0;
  sections_.front().header.sh_size = count_fits ? 0 : sections_.size();
  header_.e_shstrndx = kSectionNames;
  for (const Part& section : sections_) append(image, bytes_of(section.header));
  std::ranges::copy(bytes_of(header_), image.begin());
  return image;
}

}  // namespace warpstop::cubin
