#include "runtime/symbols/prologues.h"

#include <algorithm>

namespace warpstop::symbols {

/// A "file" of this table is a section, whose lines end in NULs.
const std::vector<std::string_view>& Prologues::text_of(uint32_t file) {
  const auto [known, is_new] = texts_.try_emplace(file);
  const std::optional<uint32_t> section = cubin_.find_section(ptx_lines_.files()[file].base_name());
  if (is_new && section) {
    for (ByteReader text(cubin_.sections()[*section].data, "PTX text"); !text.at_end();) {
      known->second.push_back(text.string());
    }
  }
  return known->second;
}

// The compiler puts a label where the function's scope opens, which is its first of that kind.
std::optional<uint32_t> Prologues::end_in(uint32_t section) {
  const auto sequence = ptx_lines_.sequences().find(section);
  if (sequence == ptx_lines_.sequences().end()) return std::nullopt;
  const std::vector<LineTable::Row>& rows = sequence->second.rows;
  const std::vector<std::string_view>& text = text_of(rows[0].file);
  size_t label = rows[0].line;
  while (label < text.size() && !text[label].starts_with("$L__tmp")) ++label;
  const auto first = std::ranges::find_if(rows, [&](const LineTable::Row& row) { return row.line > label; });
  return first == rows.end() ? std::nullopt : std::optional(first->offset);
}

}  // namespace warpstop::symbols
