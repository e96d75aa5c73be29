#pragma once

#include <optional>

#include "instrumentation/cubin/cubin.h"

namespace warpstop::symbols {

// Every section of a cubin has address 0, and its debug sections are not relocated. Relocating them as if code section
// N were at N << 32 makes each address in them a CodeAddress.

constexpr uint64_t to_debug_address(cubin::CodeAddress address) {
  return uint64_t{address.section} << 32 | address.offset;
}

/// None unless it is in a code section or at its end: the linker leaves records of the functions that it discards.
std::optional<cubin::CodeAddress> from_debug_address(const cubin::Cubin& cubin, uint64_t address);

/// Applies a debug section's relocations to a copy of it.
void relocate(const cubin::Cubin& cubin, uint32_t section, std::span<std::byte> copy);

/// A relocated copy of a debug section; empty if there is no such section.
Bytes relocated_section(const cubin::Cubin& cubin, std::string_view name);

}  // namespace warpstop::symbols
