#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "runtime/state/stop.h"

namespace warpstop::commands {

/// `block (1,0,0)`, `thread 5` or just `kernel`, as in cuda-gdb's focus commands.
struct FocusPart {
  std::string name;               ///< in full, however it was shortened
  std::vector<uint32_t> numbers;  ///< up to three
};

/// Throws an Error for a word that is not one of `names`, or for bad numbers.
std::vector<FocusPart> parse_focus(std::string_view text, const std::vector<std::string>& names);

/// The flat index that a part names in an extent. Numbers that it leaves out are those of `current`.
/// Throws an Error if that lies outside.
uint64_t flat_index(const FocusPart& part, Dim3 extent, uint64_t current);

/// The same for a block of a stop. Throws an Error that says why if it is not saved.
uint64_t saved_block_index(const FocusPart& part, const state::Stop& stop, uint64_t current);

}  // namespace warpstop::commands
