#include "support/process.h"

#include <unistd.h>

#include <charconv>
#include <cstring>

#include "support/error.h"

namespace warpstop {

std::optional<unsigned> process_rank() {
  // A launcher's own variable comes before that of a launcher around it.
  for (const char* name : {"RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID"}) {
    const char* value = std::getenv(name);
    unsigned rank = 0;
    if (value != nullptr && std::from_chars(value, value + std::strlen(value), rank).ec == std::errc()) return rank;
  }
  return std::nullopt;
}

std::string expand_file_name(std::string_view pattern) {
  std::string name;
  for (size_t at = 0; at < pattern.size(); ++at) {
    if (pattern[at] != '%') {
      name += pattern[at];
      continue;
    }
    switch (++at < pattern.size() ? pattern[at] : 0) {
      case 'p': name += std::to_string(getpid()); break;
      case 'r': name += std::to_string(process_rank().value_or(0)); break;
      case '%': name += '%'; break;
      default: throw Error("a % in a file name must begin %p, %r or %%");
    }
  }
  return name;
}

}  // namespace warpstop
