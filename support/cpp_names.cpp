#include "support/cpp_names.h"

#include <algorithm>
#include <cctype>

#include "support/mangling.h"

namespace warpstop {
namespace {

constexpr std::string_view kEllipsis = "...";

/// Gives `rewrite` the opening bracket and the contents of each outermost pair, and puts in what it returns.
template <typename Rewrite>
std::string with_brackets_rewritten(std::string_view text, const Rewrite& rewrite) {
  std::string result;
  size_t copied = 0;
  for (const auto& [open, close] : bracket_pairs(text)) {
    result.append(text.substr(copied, open + 1 - copied));
    result += rewrite(text[open], text.substr(open + 1, close - open - 1));
    copied = close;
  }
  return result.append(text.substr(copied));
}

/// Empties the brackets that lie inside `depth` others.
std::string elided_below(std::string_view text, unsigned depth) {
  return with_brackets_rewritten(text, [&](char bracket, std::string_view inside) {
    if (depth == 0) return std::string(inside.size() > kEllipsis.size() ? kEllipsis : inside);
    return bracket == '<' ? elided_below(inside, depth - 1) : std::string(inside);
  });
}

/// Cuts a list after the last argument, or component of one, that fits.
std::string cut_list(char bracket, std::string_view list, size_t room) {
  if (list.size() <= room) return std::string(list);
  size_t kept = 0;
  for (const std::string_view separator : {", ", "::"}) {
    for (const size_t at : find_outside_brackets(list, separator)) {
      if (bracket == '<' && at + separator.size() + kEllipsis.size() <= room)
        kept = std::max(kept, at + separator.size());
    }
  }
  return std::string(list.substr(0, kept)).append(kEllipsis);
}

}  // namespace

bool is_word_letter(char letter) { return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_'; }

size_t operator_length(std::string_view text, size_t at) {
  constexpr std::string_view kOperator = "operator";
  if (!text.substr(at).starts_with(kOperator) || (at > 0 && is_word_letter(text[at - 1]))) return 0;
  const std::string_view rest = text.substr(at + kOperator.size());
  if (rest.starts_with("()") || rest.starts_with("[]")) return kOperator.size() + 2;
  if (rest.starts_with(' ')) return kOperator.size() + 1;
  const size_t signs = std::min(rest.find_first_not_of("<>=!+-*/%&|^~,"), rest.size());
  return signs == 0 ? 0 : kOperator.size() + signs;
}

std::vector<size_t> find_outside_brackets(std::string_view text, std::string_view separator) {
  std::vector<size_t> found;
  int round = 0, angle = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    if (const size_t length = operator_length(text, at)) {
      at += length - 1;
      continue;
    }
    if (round == 0 && angle == 0 && text.substr(at).starts_with(separator)) {
      found.push_back(at);
      if (separator == "::") ++at;
    }
    const char letter = text[at];
    if (letter == '(' || letter == '{' || letter == '[') ++round;
    if (letter == ')' || letter == '}' || letter == ']') --round;
    // In parentheses these may be comparisons.
    if (round == 0) angle += letter == '<' ? 1 : letter == '>' ? -1 : 0;
  }
  return found;
}

std::vector<std::pair<size_t, size_t>> bracket_pairs(std::string_view text) {
  const std::vector<size_t> outside = find_outside_brackets(text, "");
  std::vector<std::pair<size_t, size_t>> pairs;
  for (size_t i = 0; i < outside.size(); ++i) {
    const size_t open = outside[i];
    size_t close = (i + 1 < outside.size() ? outside[i + 1] : text.size()) - 1;
    if (std::string_view("<({").find(text[open]) == std::string_view::npos) continue;
    close = text.find_last_of(">)}", close);
    if (close != std::string_view::npos && close > open) pairs.emplace_back(open, close);
  }
  return pairs;
}

std::string shortened(std::string_view name) {
  constexpr size_t kLongestName = 100, kLeastRoom = 24;
  constexpr unsigned kDeepestKept = 3;
  if (name.size() <= kLongestName) return std::string(name);
  std::string text;
  if (const auto outline = outline_of_symbol(name)) {
    for (const std::string& component : *outline) text += (text.empty() ? "" : "::") + component;
    return text;
  }
  for (unsigned depth = kDeepestKept; depth > 0; --depth) {
    text = elided_below(name, depth);
    if (text.size() <= kLongestName) return text;
  }
  const size_t spare = kLongestName - std::min(elided_below(name, 0).size(), kLongestName);
  const size_t room = std::max(kLeastRoom, spare / std::max<size_t>(bracket_pairs(text).size(), 1));
  return with_brackets_rewritten(text,
                                 [&](char bracket, std::string_view list) { return cut_list(bracket, list, room); });
}

std::string shortened_before_offset(std::string_view name) {
  const size_t plus = std::min(name.rfind("+0x"), name.size());
  return shortened(name.substr(0, plus)).append(name.substr(plus));
}

bool fits_elided(std::string_view elided, std::string_view text) {
  size_t dots = elided.find(kEllipsis);
  if (dots == std::string_view::npos) return elided == text;
  if (!text.starts_with(elided.substr(0, dots))) return false;
  for (size_t matched = dots;;) {
    text.remove_prefix(matched);
    elided.remove_prefix(dots + kEllipsis.size());
    dots = elided.find(kEllipsis);
    if (dots == std::string_view::npos) return text.ends_with(elided);
    matched = text.find(elided.substr(0, dots));
    if (matched == std::string_view::npos) return false;
    matched += dots;
  }
}

}  // namespace warpstop
