#include "runtime/commands/parse/block.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "runtime/commands/parse/table.h"
#include "support/words.h"

namespace warpstop::commands {
namespace {

/// A command of gdb that takes lines up to an `end`.
struct GdbBlock {
  enum class Body : uint8_t {
    kCommands,
    kText,
    kCode,  ///< which can also follow on the same line. Then there is no block
  };

  std::string_view name;
  size_t shortest = 0;  ///< abbreviation
  Body body = Body::kCommands;
};

constexpr std::array kGdbBlocks{GdbBlock{"if", 2},
                                GdbBlock{"while", 3},
                                GdbBlock{"define", 3},
                                GdbBlock{"actions", 4},
                                GdbBlock{"while-stepping", 6},
                                GdbBlock{"document", 3, GdbBlock::Body::kText},
                                GdbBlock{"python", 2, GdbBlock::Body::kCode},
                                GdbBlock{"guile", 2, GdbBlock::Body::kCode},
                                GdbBlock{"compile", 5, GdbBlock::Body::kCode}};

const GdbBlock* find_gdb_block(std::string_view line) {
  const std::string_view word = leading_word(line), rest = trim(line.substr(word.size()));
  const auto* found = std::ranges::find_if(
      kGdbBlocks, [&](const GdbBlock& block) { return word.size() >= block.shortest && block.name.starts_with(word); });
  if (found == kGdbBlocks.end()) return nullptr;
  const bool has_code_on_line = found->body == GdbBlock::Body::kCode && !rest.empty() && rest != "code";
  return has_code_on_line ? nullptr : found;
}

bool takes_lines(std::string_view line) {
  const auto match = command_table().try_find(line);
  return match && match->command->flow == Flow::kTakesLines;
}

}  // namespace

std::string why_not_a_line(std::string_view text) {
  if (text.size() > kLongestLine) return fmt::format("A command line is limited to {} bytes.", kLongestLine);
  return text.find('\n') != std::string_view::npos ? "Give one command line at a time." : "";
}

std::optional<Block> Block::opened_by(std::string_view line) {
  line = trim(line);
  Block block;
  // A text of several lines is refused as a whole, so it leaves nothing open.
  if (line.find('\n') != std::string_view::npos || !block.enter(line)) return std::nullopt;
  block.keep(line);
  return block;
}

bool Block::add(std::string_view line) {
  line = trim(line);
  if (line == "end") {
    in_other_language_ = false;
    return --depth_ > 0;
  }
  if (!in_other_language_ && enter(line)) refuse("A breakpoint's commands cannot hold \"commands\".");
  if (!line.empty() && !line.starts_with('#')) keep(line);
  return true;
}

bool Block::enter(std::string_view line) {
  if (const GdbBlock* block = find_gdb_block(line)) {
    refuse(fmt::format("There is no \"{}\" command, so nothing up to the block's last \"end\" was run.", block->name));
    in_other_language_ = block->body != GdbBlock::Body::kCommands;
  } else if (!takes_lines(line)) {
    return false;
  }
  ++depth_;
  return true;
}

void Block::keep(std::string_view line) {
  refuse(why_not_a_line(line));
  if (lines_.size() > kMostCommandLines) {
    refuse(fmt::format("At most {} lines can come before \"end\".", kMostCommandLines));
  }
  if (refusal_.empty()) lines_.emplace_back(line);
}

/// The first reason stays.
void Block::refuse(std::string reason) {
  if (refusal_.empty()) refusal_ = std::move(reason);
}

}  // namespace warpstop::commands
