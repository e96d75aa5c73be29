#include "runtime/commands/focus_arguments.h"

#include <array>
#include <cctype>

#include "runtime/commands/text.h"
#include "support/error.h"
#include "support/text.h"
#include "support/words.h"

namespace warpstop::commands {
namespace {

std::string bracketed(Dim3 at) { return fmt::format("({},{},{})", at.x, at.y, at.z); }

bool take_sign(std::string_view& text, char sign) {
  if (!text.starts_with(sign)) return false;
  text = trim(text.substr(1));
  return true;
}

std::string_view take_token(std::string_view& text) {
  const std::string_view token = text.substr(0, text.find_first_of(" \t,()"));
  text = trim(text.substr(token.size()));
  return token;
}

std::vector<uint32_t> take_numbers(std::string_view& text) {
  std::vector<uint32_t> numbers;
  if (text.empty() || std::isalpha(static_cast<unsigned char>(text[0])) != 0) return numbers;
  const bool in_brackets = take_sign(text, '(');
  do {
    if (numbers.size() == 3) throw Error("There are at most three coordinates.");
    numbers.push_back(static_cast<uint32_t>(parse_number(take_token(text), "A coordinate")));
  } while (take_sign(text, ','));
  if (in_brackets && !take_sign(text, ')')) throw Error("A \")\" is missing after the coordinates.");
  return numbers;
}

std::string full_focus_name(std::string_view word, const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    if (!word.empty() && name.starts_with(word)) return name;
  }
  throw Error("\"{}\" is not one of: {}.{}", printable(word), comma_list(names), did_you_mean(near_names(word, names)));
}

}  // namespace

std::vector<FocusPart> parse_focus(std::string_view text, const std::vector<std::string>& names) {
  std::vector<FocusPart> parts;
  for (text = trim(text); !text.empty();) {
    const std::string_view word = take_token(text);
    FocusPart& part = parts.emplace_back(FocusPart{full_focus_name(word.empty() ? text : word, names)});
    part.numbers = take_numbers(text);
    take_sign(text, ',');  // as in the debugger's own "block (1,0,0), thread (5,0,0)"
  }
  return parts;
}

uint64_t flat_index(const FocusPart& part, Dim3 extent, uint64_t current) {
  Dim3 at = extent.unflatten(current);
  const std::array axes{&at.x, &at.y, &at.z};
  for (size_t i = 0; i < part.numbers.size(); ++i) *axes.at(i) = part.numbers[i];
  if (!extent.contains(at)) {
    throw Error("There is no {} {}: the {} is {}.", part.name, bracketed(at), part.name == "block" ? "grid" : "block",
                bracketed(extent));
  }
  return extent.flatten(at);
}

uint64_t saved_block_index(const FocusPart& part, const state::Stop& stop, uint64_t current) {
  const uint64_t block = flat_index(part, stop.shape.grid, current);
  const state::BlockStatus status = stop.block_status(block);
  if (status == state::BlockStatus::kSaved) return block;
  throw Error("Block {} has {}. \"info cuda blocks\" lists the saved ones.",
              bracketed(stop.shape.grid.unflatten(block)),
              status == state::BlockStatus::kFinished ? "finished" : "not started");
}

}  // namespace warpstop::commands
