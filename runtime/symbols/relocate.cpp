#include "runtime/symbols/relocate.h"

namespace warpstop::symbols {

std::optional<cubin::CodeAddress> from_debug_address(const cubin::Cubin& cubin, uint64_t address) {
  const cubin::CodeAddress code{static_cast<uint32_t>(address >> 32), static_cast<uint32_t>(address)};
  if (code.section >= cubin.sections().size()) return std::nullopt;
  const cubin::Section& section = cubin.sections()[code.section];
  return section.is_code() && code.offset <= section.data.size() ? std::optional(code) : std::nullopt;
}

void relocate(const cubin::Cubin& cubin, uint32_t section, std::span<std::byte> copy) {
  using cubin::RelocationType;
  for (const cubin::Relocation& relocation : cubin.relocations(section)) {
    const bool wide = relocation.type == RelocationType::kData64 || relocation.type == RelocationType::kGeneric64;
    if (!wide && relocation.type != RelocationType::kData32) continue;
    const size_t size = wide ? 8 : 4;
    const ByteView in_place = ByteReader(copy, "debug relocation").seek(relocation.offset).take(size);

    // Beside an explicit addend, the bytes in place are stale.
    auto value = static_cast<uint64_t>(relocation.addend);
    if (relocation.addend_in_place) std::memcpy(&value, in_place.data(), size);
    const cubin::Symbol& symbol = cubin.symbols()[relocation.symbol];
    value += symbol.entry.st_value;
    if (cubin.sections()[symbol.section()].is_code()) value += to_debug_address({symbol.section(), 0});
    std::memcpy(copy.data() + relocation.offset, &value, size);
  }
}

Bytes relocated_section(const cubin::Cubin& cubin, std::string_view name) {
  Bytes copy;
  if (const std::optional<uint32_t> index = cubin.find_section(name)) {
    append(copy, cubin.sections()[*index].data);
    relocate(cubin, *index, copy);
  }
  return copy;
}

}  // namespace warpstop::symbols
