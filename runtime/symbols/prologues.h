#pragma once

#include <map>
#include <optional>
#include <vector>

#include "runtime/symbols/line_table.h"

namespace warpstop::symbols {

/// Where the prologues of a `-G` build end, going by its PTX. The source line table cannot tell when a body begins on
/// the line that its function is declared on.
class Prologues {
 public:
  explicit Prologues(const cubin::Cubin& cubin) : cubin_(cubin), ptx_lines_(cubin, ".nv_debug_line_sass") {}

  /// The offset of the first instruction that comes after the parameters have been put in their places.
  std::optional<uint32_t> end_in(uint32_t section);

 private:
  const std::vector<std::string_view>& text_of(uint32_t file);

  const cubin::Cubin& cubin_;
  LineTable ptx_lines_;
  std::map<uint32_t, std::vector<std::string_view>> texts_;
};

}  // namespace warpstop::symbols
