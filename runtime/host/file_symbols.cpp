#include "runtime/host/file_symbols.h"

#include <elf.h>

#include "support/files.h"

namespace warpstop::host {

FileSymbols::FileSymbols(const LoadedObject& library) : file_(read_file(library.path)), base_(library.base) {
  const auto header = reader().read<Elf64_Ehdr>();
  const auto section = [&](uint64_t index) {
    return reader().seek(header.e_shoff + index * sizeof(Elf64_Shdr)).read<Elf64_Shdr>();
  };
  for (unsigned index = 0; index < header.e_shnum; ++index) {
    const Elf64_Shdr table = section(index);
    if (table.sh_type != SHT_SYMTAB) continue;
    entries_ = reader().seek(table.sh_offset).take(table.sh_size);
    names_ = section(table.sh_link).sh_offset;
  }
}

std::optional<AddressRange> FileSymbols::find(std::string_view start) const {
  for (ByteReader entries(entries_, "symbols"); !entries.at_end();) {
    const auto symbol = entries.read<Elf64_Sym>();
    const std::string_view name = reader().seek(names_ + symbol.st_name).string();
    if (symbol.st_shndx != SHN_UNDEF && name.starts_with(start) && name.find('.') == std::string_view::npos) {
      return AddressRange{base_ + symbol.st_value, symbol.st_size};
    }
  }
  return std::nullopt;
}

}  // namespace warpstop::host
