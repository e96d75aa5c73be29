#include "runtime/symbols/source_outline.h"

#include <algorithm>
#include <cctype>

#include "support/words.h"

namespace warpstop::symbols {
namespace {

using Words = std::initializer_list<std::string_view>;

bool is_among(std::string_view word, Words words) { return std::ranges::find(words, word) != words.end(); }

bool is_source_letter(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_' || (letter & 0x80) != 0;
}
bool is_source_word(std::string_view token) { return !token.empty() && is_source_letter(token[0]); }

/// The length of the word, number, quotation or operator that a text begins with.
size_t source_token_length(std::string_view text) {
  size_t length = 1;
  if (is_source_letter(text[0])) {
    const bool is_number = std::isdigit(static_cast<unsigned char>(text[0])) != 0;
    while (length < text.size() && (is_source_letter(text[length]) || (is_number && text[length] == '\''))) ++length;
    return length;
  }
  if (text[0] == '"' || text[0] == '\'') {
    while (length < text.size() && text[length] != text[0]) length += text[length] == '\\' ? 2 : 1;
    return std::min(length + 1, text.size());
  }
  if (text.starts_with("<<=") || text.starts_with(">>=")) return 3;
  const bool ends_in_equals =
      text.size() > 1 && text[1] == '=' && std::string_view("+-*/%&|^=!<>").find(text[0]) != text.npos;
  return ends_in_equals || is_among(text.substr(0, 2), {"++", "--", "->", "::"}) ? 2 : 1;
}

}  // namespace

SourceOutline::SourceOutline(std::span<const std::string> lines) {
  std::vector<uint32_t> open_conditionals;
  bool in_comment = false, in_directive = false;
  for (uint32_t number = 1; number <= lines.size(); ++number) {
    const std::string_view line = trim(lines[number - 1]);
    const bool starts_directive = !in_comment && !in_directive && line.starts_with('#');
    if (starts_directive) add_directive(line, number, open_conditionals);
    if (starts_directive || in_directive) {
      in_directive = line.ends_with('\\');
    } else {
      add_tokens(line, number, in_comment);
    }
  }
  match_brackets();
}

void SourceOutline::add_directive(std::string_view line, uint32_t number, std::vector<uint32_t>& open) {
  line = trim(line.substr(1));
  if ((line.starts_with("el") || line.starts_with("endif")) && !open.empty()) {
    conditional_text_.push_back({open.back(), number});
    open.pop_back();
  }
  if (line.starts_with("if") || line.starts_with("el")) open.push_back(number);
}

void SourceOutline::add_tokens(std::string_view line, uint32_t number, bool& in_comment) {
  while (!(line = trim(line)).empty()) {
    size_t length = 2;
    if (in_comment) {
      const size_t end = line.find("*/");
      if (end == line.npos) return;
      length += end;
      in_comment = false;
    } else if (line.starts_with("//")) {
      return;
    } else if (line.starts_with("/*")) {
      in_comment = true;
    } else {
      length = source_token_length(line);
      tokens_.push_back({std::string(line.substr(0, length)), number});
    }
    line.remove_prefix(length);
  }
}

// The branches of an `#if` may each open a bracket that is closed once. What stays open ends with the file.
void SourceOutline::match_brackets() {
  size_t open = kNoToken;
  for (size_t at = 0; at < tokens_.size(); ++at) {
    Token& token = tokens_[at];
    token.opener = open;
    if (is_among(token.text, {"(", "[", "{"})) {
      token.partner = tokens_.size();
      open = at;
    } else if (is_among(token.text, {")", "]", "}"})) {
      token.partner = open == kNoToken ? at : open;
      if (open == kNoToken) continue;
      tokens_[open].partner = at;
      open = tokens_[open].opener;
    }
  }
}

size_t SourceOutline::find(std::string_view name, uint32_t line) const {
  size_t found = kNoToken;
  for (size_t at = std::ranges::lower_bound(tokens_, line, {}, &Token::line) - tokens_.begin();
       at < tokens_.size() && tokens_[at].line == line; ++at) {
    if (text(at) == name && is_declared_at(at)) return at;
    if (text(at) == name && found == kNoToken) found = at;
  }
  return found;
}

bool SourceOutline::is_declared_at(size_t at) const {
  return is_source_word(text(at - 1)) && !is_among(text(at - 1), {"else", "do", "return", "case", "sizeof"});
}

bool SourceOutline::is_assigned_at(size_t at) const {
  const std::string_view before = text(at - 1), after = text(at + 1);
  if (is_among(after, {"++", "--"})) return true;
  if (is_among(before, {"++", "--"})) return !is_among(after, {".", "->", "["});
  return before != "*" && is_among(after, {"=", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<<=", ">>="});
}

/// A name that is declared in parentheses is a parameter or a loop's, and lasts through the body that follows.
size_t SourceOutline::scope_end(size_t declaration) const {
  const size_t opener = tokens_[declaration].opener;
  if (opener == kNoToken) return tokens_.size();
  size_t at = tokens_[opener].partner;
  if (text(opener) != "(") return at;
  while (++at < tokens_.size() && !is_among(text(at), {";", "{", "}"})) {
    if (text(at) == "(") at = tokens_[at].partner;
  }
  return text(at) == "{" ? tokens_[at].partner : at;
}

/// The statement that an `if` or a loop controls is one of its own, and so is that head.
size_t SourceOutline::statement_start(size_t at) const {
  while (is_among(text(tokens_[at].opener), {"(", "["})) at = tokens_[at].opener;
  while (at > 0 && !is_among(text(at - 1), {";", "{", "}", "else", "do"})) {
    const size_t before = is_among(text(at - 1), {")", "]"}) ? tokens_[at - 1].partner : at - 1;
    if (text(before) == "(" && is_among(text(before - 1), {"if", "constexpr", "for", "while"})) break;
    at = before;
  }
  return at;
}

size_t SourceOutline::statement_end(size_t at) const {
  while (is_among(text(tokens_[at].opener), {"(", "["})) at = tokens_[at].opener;
  if (text(at) == "(" && is_among(text(at - 1), {"if", "for", "while", "switch"})) return tokens_[at].partner;
  for (; at < tokens_.size() && !is_among(text(at), {";", "{", "}"}); ++at) {
    if (is_among(text(at), {"(", "["})) at = tokens_[at].partner;
  }
  return at;
}

/// The `(` of the `if` whose branch begins at a token.
size_t SourceOutline::condition_before(size_t at) const {
  if (text(at - 1) == "else" && is_among(text(at - 2), {"}", ";"})) {
    at = text(at - 2) == "}" ? tokens_[at - 2].partner : statement_start(at - 2);
  }
  if (text(at - 1) != ")") return kNoToken;
  const size_t open = tokens_[at - 1].partner;
  return is_among(text(open - 1), {"if", "constexpr"}) ? open : kNoToken;
}

/// Whether no path goes on after the statement that ends with a token.
bool SourceOutline::ends_in_jump(size_t last, unsigned depth) const {
  constexpr unsigned kDeepest = 16;
  if (depth > kDeepest || !is_among(text(last), {";", "}"})) return false;
  const bool is_block = text(last) == "}";
  const size_t first = is_block ? tokens_[last].partner : statement_start(last);
  const bool jumps =
      is_block ? ends_in_jump(last - 1, depth + 1) : is_among(text(first), {"return", "break", "continue", "goto"});
  if (text(first - 1) == "else") {
    // The first branch must not be that of an `else if`, whose own first branch is not looked at.
    const size_t condition = condition_before(first), end = first - 2;
    if (!jumps || condition == kNoToken || text(condition - 2) == "else") return false;
    return text(end) == "}" ? ends_in_jump(end - 1, depth + 1)
                            : is_among(text(statement_start(end)), {"return", "break", "continue", "goto"});
  }
  if (text(first - 1) == ":" && is_block) return jumps;
  const bool is_labelled = is_among(text(first), {"case", "default"}) || text(first + 1) == ":";
  return is_among(text(first - 1), {";", "{", "}"}) && (jumps || (!is_labelled && ends_in_jump(first - 1, depth + 1)));
}

bool SourceOutline::follows_jump(uint32_t line) const {
  const size_t first = std::ranges::lower_bound(tokens_, line, {}, &Token::line) - tokens_.begin();
  const auto is_conditional = [&](const LineSpan& branch) {
    return branch.contains(this->line(first - 1)) && !branch.contains(line);
  };
  if (first == 0 || !is_source_word(text(first)) || is_among(text(first), {"case", "default", "else"}) ||
      text(first + 1) == ":")
    return false;
  return ends_in_jump(first - 1, 0) && std::ranges::none_of(conditional_text_, is_conditional);
}

SourceOutline::Assignment SourceOutline::describe(size_t at) const {
  const size_t start = statement_start(at);
  const size_t end = statement_end(at);
  Assignment assignment{{line(start), line(end)}};
  assignment.comes_last = start == at && text(end) == ";" && line(start - 1) < line(start) && line(end) < line(end + 1);
  const auto add_condition = [&](size_t branch) {
    const size_t open = condition_before(branch);
    if (open != kNoToken) assignment.conditions.push_back({line(open - 1), line(tokens_[open].partner)});
  };
  add_condition(start);
  for (size_t open = tokens_[at].opener; open != kNoToken; open = tokens_[open].opener) {
    if (text(open) != "{") continue;
    assignment.blocks.push_back({line(open) + 1, line(tokens_[open].partner)});
    add_condition(open);
  }
  for (const LineSpan& branch : conditional_text_) {
    if (branch.contains(line(at))) assignment.conditions.push_back(branch);
  }
  return assignment;
}

std::optional<std::vector<SourceOutline::Assignment>> SourceOutline::assignments(std::string_view name,
                                                                                 uint32_t declared) const {
  const size_t declaration = find(name, declared);
  if (declaration == kNoToken) return std::nullopt;
  std::vector<Assignment> all;
  if (is_among(text(declaration + 1), {"=", "(", "{", ":"})) all.emplace_back(describe(declaration)).declares = true;
  for (size_t at = declaration + 1, end = scope_end(declaration); at < std::min(end, tokens_.size()); ++at) {
    if (text(at) != name || is_among(text(at - 1), {".", "->", "::"})) continue;
    if (is_declared_at(at)) {
      at = std::max(at, scope_end(at));  // another variable hides it
    } else if (is_assigned_at(at)) {
      all.push_back(describe(at));
    } else if (is_among(text(at - 1), {"(", ","}) && is_among(text(at + 1), {")", ","})) {
      all.emplace_back(describe(at)).is_possible = true;
    }
  }
  return all;
}

std::optional<std::vector<std::string>> SourceOutline::scopes_of_type(std::string_view name, uint32_t declared) const {
  const size_t definition = find(name, declared);
  if (definition == kNoToken) return std::nullopt;
  std::vector<std::string> scopes;
  for (size_t open = tokens_[definition].opener; open != kNoToken; open = tokens_[open].opener) {
    // Of `template <class T> struct A : B {` that leaves `A`, and of `namespace a::b {` both names.
    std::vector<std::string> names;
    bool is_scope = false;
    for (size_t at = statement_start(open); at < open && text(at) != ":"; ++at) {
      if (text(at) == "inline") break;
      if (is_among(text(at), {"namespace", "struct", "class", "union"})) {
        is_scope = true;
        names.clear();
      } else if (text(at) == "(") {
        at = tokens_[at].partner;
      } else if (is_source_word(text(at)) && text(at) != "final") {
        if (text(at - 1) != "::") names.clear();
        names.emplace_back(text(at));
      }
    }
    if (is_scope) scopes.insert(scopes.begin(), names.begin(), names.end());
  }
  return scopes;
}

}  // namespace warpstop::symbols
