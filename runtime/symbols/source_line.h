#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>

namespace warpstop::symbols {

struct SourceFile {
  std::string path;      ///< as the compiler recorded it, usually absolute
  uint64_t size = 0;     ///< when it was compiled; 0 if not recorded
  int64_t modified = 0;  ///< likewise, in seconds since 1970

  std::string base_name() const { return path.substr(path.rfind('/') + 1); }
  bool operator==(const SourceFile& other) const { return path == other.path; }
};

struct SourceLine {
  SourceFile file;
  uint32_t number = 0;

  bool operator==(const SourceLine&) const = default;
};

/// One function, real or inlined, and the line of it that an instruction belongs to.
struct SourceFrame {
  std::string function;            ///< as a backtrace shows it, with no parameters: `ns::scale<float>`
  std::string symbol;              ///< its mangled name
  std::optional<SourceLine> line;  ///< none without a line table, and in the compiler's own helpers

  bool operator==(const SourceFrame&) const = default;
};

}  // namespace warpstop::symbols
