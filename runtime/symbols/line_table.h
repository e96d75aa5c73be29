#pragma once

#include <map>
#include <optional>
#include <vector>

#include "instrumentation/cubin/cubin.h"
#include "runtime/symbols/source_line.h"

namespace warpstop::symbols {

/// `.debug_line`, with NVIDIA's extension for inlined calls, which libdw resolves to the wrong rows.
class LineTable {
 public:
  struct Row {
    uint32_t offset = 0;
    uint32_t file = 0;  ///< index into files()
    uint32_t line = 0;
    uint32_t caller = 0;       ///< in inlined code, 1 + the index of an earlier row that holds the call; else 0
    std::string_view inlined;  ///< then the inlined function's symbol, if it is known
  };

  /// A run of code. Its rows are in order of offset, and the last of those at one offset describes the instruction.
  struct Sequence {
    std::vector<Row> rows;  ///< never empty
    uint32_t end = 0;
  };

  explicit LineTable(const cubin::Cubin& cubin, std::string_view section_name = ".debug_line");

  const std::vector<SourceFile>& files() const { return files_; }
  /// By code section.
  const std::multimap<uint32_t, Sequence>& sequences() const { return sequences_; }
  /// The index in files() of a file number of the table at an offset in `.debug_line`.
  std::optional<uint32_t> file_index(uint64_t table, uint64_t number) const;

 private:
  class Reader;

  std::vector<SourceFile> files_;
  std::map<uint64_t, std::vector<uint32_t>> files_of_table_;
  std::multimap<uint32_t, Sequence> sequences_;
};

}  // namespace warpstop::symbols
