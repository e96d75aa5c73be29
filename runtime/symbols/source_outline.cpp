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
  mark_unreachable();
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
  for (size_t at = first_on(line); at < tokens_.size() && tokens_[at].line == line; ++at) {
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

/// The `if`, `else`, `switch` or loop's keyword that controls the statement which begins at a token.
size_t SourceOutline::head_before(size_t at) const {
  if (is_among(text(at - 1), {"else", "do"})) return at - 1;
  if (text(at - 1) != ")") return kNoToken;
  const size_t open = tokens_[at - 1].partner, head = open - (text(open - 1) == "constexpr" ? 2 : 1);
  return is_among(text(head), {"if", "for", "while", "switch"}) ? head : kNoToken;
}

/// Whether a `{` begins a statement, rather than a function's body, a type or a list of values.
bool SourceOutline::opens_statement(size_t brace) const {
  return is_among(text(brace - 1), {";", "{", ":"}) || head_before(brace) != kNoToken;
}

/// The first token from one on that is no part of a `case` or `default` label.
size_t SourceOutline::after_cases(size_t at) const {
  while (is_among(text(at), {"case", "default"})) {
    while (at < tokens_.size() && !is_among(text(at), {":", ";"})) ++at;
    ++at;
  }
  return at;
}

/// The `switch` or loop that a `break` or a label at a token belongs to.
size_t SourceOutline::breakable_around(size_t at) const {
  while (at < tokens_.size()) {
    const size_t head = head_before(at);
    if (is_among(text(head), {"switch", "for", "while", "do"})) return head;
    at = head != kNoToken ? head : tokens_[at].opener;
  }
  return kNoToken;
}

/// Whether a path goes around the end of a `switch`'s block: by a `break`, or for want of a `default`.
bool SourceOutline::can_leave_switch(size_t brace) const {
  const auto is_own = [&](size_t at, std::string_view word) {
    return text(at) == word && !tokens_[at].is_unreachable && breakable_around(at) == head_before(brace);
  };
  bool has_default = false;
  for (size_t at = brace; at < tokens_[brace].partner; ++at) {
    if (is_own(at, "break")) return true;
    has_default = has_default || is_own(at, "default");
  }
  return !has_default;
}

/// Whether no path goes on after the statement that ends with a token. The tokens up to it must have been marked.
bool SourceOutline::ends_in_jump(size_t last) const {
  const auto first_of = [&](size_t end) {
    return text(end) == "}" ? tokens_[end].partner : after_cases(statement_start(end));
  };
  const auto jumps = [&](size_t end) {
    return text(end) == "}" ? tokens_[end].is_unreachable
                            : is_among(text(first_of(end)), {"return", "break", "continue", "goto"});
  };
  size_t first = first_of(last);
  if (!jumps(last)) return false;
  if (text(last) == "}" && text(head_before(first)) == "switch") {
    if (can_leave_switch(first)) return false;
    first = head_before(first);
  }
  while (text(first - 1) == "else") {
    const size_t condition = condition_before(first);
    if (condition == kNoToken || !jumps(first - 2)) return false;
    first = condition - 1;
  }
  return is_among(text(first - 1), {";", "{", "}", ":"});
}

/// Paths that come to a label go on past the ends of the blocks around it. This tells whether none comes.
bool SourceOutline::enter_label(size_t at) {
  const bool is_case = is_among(text(at), {"case", "default"});
  for (size_t open = tokens_[at].opener; open != kNoToken; open = tokens_[open].opener) {
    if (is_case && text(head_before(open)) == "switch") return tokens_[open].is_unreachable;
    tokens_[open].is_unreachable = false;
  }
  return false;
}

void SourceOutline::mark_unreachable() {
  bool unreachable = false;
  auto branch = conditional_text_.begin();
  for (size_t at = 0; at < tokens_.size(); ++at) {
    // A jump in a branch of an `#if` may not have been compiled.
    for (; branch != conditional_text_.end() && branch->last < line(at); ++branch) unreachable = false;
    const bool is_label =
        text(at + 1) == ":" && (is_among(text(at - 1), {";", "{", "}", ":"}) || head_before(at) != kNoToken);
    if (is_label || is_among(text(at), {"case", "default"})) unreachable = enter_label(at);
    tokens_[at].is_unreachable = unreachable;
    if (text(at) == "{") unreachable = unreachable && opens_statement(at);
    if (text(at) == "}") unreachable = tokens_[tokens_[at].partner].is_unreachable;
    if (is_among(text(at), {";", "}"})) unreachable = unreachable || ends_in_jump(at);
  }
}

size_t SourceOutline::first_on(uint32_t line) const {
  return std::ranges::lower_bound(tokens_, line, {}, &Token::line) - tokens_.begin();
}

bool SourceOutline::follows_jump(uint32_t line) const {
  size_t first = first_on(line);
  const size_t end = first_on(line + 1);
  while (first + 1 < end && is_among(text(first), {"{", "}"})) ++first;  // as in `} while (...);`
  const auto is_unreachable = [&](const Token& token) {
    return token.is_unreachable || (token.opener != kNoToken && token.opener >= first);  // as in a list of values
  };
  return is_source_word(text(first)) && tokens_[first].is_unreachable &&
         std::all_of(tokens_.data() + first, tokens_.data() + end, is_unreachable);
}

bool SourceOutline::is_in_else(uint32_t line, uint32_t condition_line) const {
  for (size_t at = first_on(line); at < tokens_.size() && condition_line < line;) {
    const size_t head = head_before(at), open = text(head) == "else" ? condition_before(at) : kNoToken;
    if (open == kNoToken) {
      at = head != kNoToken ? head : tokens_[at].opener;
      continue;
    }
    at = open - 1;
    if (LineSpan{this->line(at), this->line(tokens_[open].partner)}.contains(condition_line)) return true;
  }
  return false;
}

bool SourceOutline::is_whole_loop_body(uint32_t line) const {
  const size_t first = first_on(line), end = first_on(line + 1);
  if (first == end || !is_among(text(end - 1), {";", "}"})) return false;
  const bool fills_block = text(first - 1) == "{" && tokens_[first - 1].partner == end;
  return is_among(text(head_before(fills_block ? first - 1 : first)), {"for", "while", "do"});
}

unsigned SourceOutline::loops_around(uint32_t line) const {
  unsigned loops = 0;
  for (size_t at = first_on(line); at < tokens_.size() && (text(at) != "{" || opens_statement(at));) {
    const size_t head = head_before(at);
    loops += is_among(text(head), {"for", "while", "do"}) ? 1 : 0;
    at = head != kNoToken ? head : tokens_[at].opener;
  }
  return loops;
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
