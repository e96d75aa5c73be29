#pragma once

#include <functional>
#include <map>

#include "runtime/symbols/source_map.h"

namespace warpstop::symbols {

/// Finds the places for breakpoints and for stepping. Its functions are described at those of Symbols.
class SiteFinder {
 public:
  explicit SiteFinder(SourceMap& map) : map_(map) {}

  std::vector<Site> find_line(std::string_view file, uint32_t line);
  std::vector<uint32_t> lines_near(std::string_view file, uint32_t line);
  std::optional<uint32_t> next_line_with_code(std::string_view file, uint32_t line);
  std::vector<Site> find_function(std::string_view name);
  std::vector<CodeAddress> find_entries(std::string_view name) const;
  std::vector<std::string> function_names();
  std::vector<CodeAddress> line_starts(uint32_t section);

 private:
  using LevelTest = std::function<bool(const Level&)>;
  using RowTest = std::function<bool(const LineTable::Row&)>;

  std::vector<bool> files_named(std::string_view file);
  std::vector<uint32_t> sections_with(const RowTest& wanted);
  /// The lines of a file that have code, by the symbol of their function.
  std::map<std::string_view, std::vector<uint32_t>> lines_by_function(std::string_view file);
  void add_sites(uint32_t section, const LevelTest& wanted, bool inlined_only, std::vector<Site>& sites);
  /// `depth` is that of the frame whose line or call the instructions are, counting the real function as 1.
  std::vector<Flow::Start> starts_of(uint32_t section, const std::vector<uint32_t>& instructions, size_t depth);
  Site at_body_start(CodeAddress function);

  SourceMap& map_;
};

}  // namespace warpstop::symbols
