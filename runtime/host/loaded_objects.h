#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace warpstop::host {

struct AddressRange {
  uint64_t start = 0, size = 0;

  uint64_t end() const { return start + size; }
  bool contains(uint64_t address) const { return address - start < size; }
  auto operator<=>(const AddressRange&) const = default;
};

/// The program or one of its shared libraries.
struct LoadedObject {
  std::string path;
  uint64_t base = 0;     ///< what is added to the addresses in its file
  AddressRange segment;  ///< the one that was asked about
};

/// Unlike dladdr(), it does not wait while another thread runs a library's constructors.
std::optional<LoadedObject> object_at(uint64_t address);
/// The first whose path fits a pattern of the shell's kind.
std::optional<LoadedObject> object_named(const char* pattern);
/// As the dynamic loader knows them. The program's own is empty.
std::vector<std::string> names_of_objects();

}  // namespace warpstop::host
