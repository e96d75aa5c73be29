#include "runtime/host/loaded_objects.h"

#include <fnmatch.h>
#include <link.h>

#include <filesystem>
#include <span>

namespace warpstop::host {

std::optional<LoadedObject> object_at(uint64_t address) {
  struct Search {
    uint64_t address;
    const char* name = nullptr;
    LoadedObject found;
  } search{address};
  const auto visit = [](dl_phdr_info* object, size_t, void* data) {
    Search& wanted = *static_cast<Search*>(data);
    for (const ElfW(Phdr) & header : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
      const AddressRange segment{object->dlpi_addr + header.p_vaddr, header.p_memsz};
      if (header.p_type != PT_LOAD || !segment.contains(wanted.address)) continue;
      wanted.name = object->dlpi_name;
      wanted.found = {{}, object->dlpi_addr, segment};
      return 1;
    }
    return 0;
  };
  if (dl_iterate_phdr(visit, &search) == 0) return std::nullopt;
  std::error_code ignored;
  search.found.path = *search.name != 0 ? search.name : std::filesystem::read_symlink("/proc/self/exe", ignored);
  return search.found;
}

std::optional<LoadedObject> object_named(const char* pattern) {
  std::pair<const char*, LoadedObject> search{pattern, {}};
  const auto visit = [](dl_phdr_info* object, size_t, void* data) {
    auto& [wanted, found] = *static_cast<decltype(search)*>(data);
    if (fnmatch(wanted, object->dlpi_name, 0) != 0) return 0;
    found = {object->dlpi_name, object->dlpi_addr};
    return 1;
  };
  return dl_iterate_phdr(visit, &search) != 0 ? std::optional(search.second) : std::nullopt;
}

std::vector<std::string> names_of_objects() {
  std::vector<std::string> names;
  const auto note = [](dl_phdr_info* object, size_t, void* list) {
    static_cast<std::vector<std::string>*>(list)->emplace_back(object->dlpi_name);
    return 0;
  };
  dl_iterate_phdr(note, &names);
  return names;
}

}  // namespace warpstop::host
