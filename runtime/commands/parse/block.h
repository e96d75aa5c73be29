#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace warpstop::commands {

constexpr size_t kLongestLine = 16384;      ///< in bytes
constexpr size_t kMostCommandLines = 1000;  ///< between `commands` and `end`

/// Why a text cannot be one command line; empty if it can.
std::string why_not_a_line(std::string_view text);

/// The lines from one that opens a block up to its `end`: `commands`, or one of gdb's blocks that this debugger does
/// not have, such as `if` and `define`. Nothing is refused before the `end`, because the lines that are left would then
/// run as commands of their own.
class Block {
 public:
  /// None if the line opens no block.
  static std::optional<Block> opened_by(std::string_view line);

  /// Takes the next line. False if that was the block's own `end`.
  bool add(std::string_view line);

  /// Why the block cannot be run; empty if it can.
  const std::string& refusal() const { return refusal_; }
  /// The opening line and those inside, without comments and without the `end`.
  const std::vector<std::string>& lines() const { return lines_; }

 private:
  Block() = default;
  bool enter(std::string_view line);
  void keep(std::string_view line);
  void refuse(std::string reason);

  std::vector<std::string> lines_;
  std::string refusal_;
  size_t depth_ = 0;
  bool in_other_language_ = false;  ///< where `if` and the like open no block
};

}  // namespace warpstop::commands
