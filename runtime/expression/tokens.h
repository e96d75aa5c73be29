#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace warpstop::expression {

struct Token {
  enum class Kind : uint8_t { kEnd, kNumber, kName, kDollar, kPunctuation };

  Kind kind = Kind::kEnd;
  uint32_t position = 0;
  std::string_view text;  ///< a quoted name is without its quotes
  uint64_t bits = 0;      ///< of a number or a character
  std::string_view type;  ///< the C type of a number or a character
};

/// The tokens of an expression, the last of them kEnd. They point into `text`. Throws an Error that shows the place.
std::vector<Token> tokenize(std::string_view text);

bool is_name_character(char c);

}  // namespace warpstop::expression
