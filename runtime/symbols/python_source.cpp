#include "runtime/symbols/python_source.h"

#include <algorithm>
#include <utility>

#include "runtime/symbols/cpp_source/preprocessor.h"
#include "support/error.h"
#include "support/words.h"

namespace warpstop::symbols {
namespace {

constexpr size_t kDeepestPython = 64;

/// Joins physical lines into logical ones, without comments and the contents of strings. What is inside brackets is
/// kept, but its `=`, `:` and `;` are not.
class LineJoiner {
 public:
  /// Tells whether the logical line goes on.
  bool add(std::string_view line) {
    for (size_t at = 0; at < line.size(); ++at) {
      const char c = line[at];
      if (!quote_.empty()) {
        if (c == '\\')
          ++at;
        else if (line.substr(at).starts_with(quote_))
          at += std::exchange(quote_, {}).size() - 1;
      } else if (c == '"' || c == '\'') {
        quote_.assign(line.substr(at).starts_with(std::string(3, c)) ? 3 : 1, c);
        at += quote_.size() - 1;
        text += '"';
      } else if (c == '#') {
        break;
      } else {
        if (line.substr(at).starts_with(":=")) note_walrus();
        depth_ += std::string_view("([{").find(c) != line.npos   ? 1
                  : std::string_view(")]}").find(c) != line.npos ? -1
                                                                 : 0;
        text += c == '\\' || (depth_ > 0 && std::string_view("=:;").find(c) != line.npos) ? ' ' : c;
      }
    }
    text += ' ';
    return depth_ > 0 || quote_.size() == 3 || trim(line).ends_with('\\');
  }

  std::string text;
  std::vector<std::string> inner_targets;  ///< the names before `:=`

 private:
  void note_walrus() {
    const std::string_view before = trim(text);
    inner_targets.emplace_back(before.substr(before.find_last_of(" ([,") + 1));
  }

  std::string quote_;
  int depth_ = 0;
};

bool is_python_name(std::string_view text) {
  return inference::is_identifier(text) && text.find_first_of(" .,()[]+-*/%&|^<>=~@\"") == text.npos;
}

/// `a[i] = 0` assigns neither name, so this makes it `a.`, which is no name.
std::string without_subscripts(std::string_view targets) {
  std::string plain;
  int depth = 0;
  for (const char c : targets) {
    const size_t last = plain.find_last_not_of(' ');
    const bool subscripts = c == '[' && last != plain.npos && std::string_view("([,=*").find(plain[last]) == plain.npos;
    if (depth == 0 && subscripts) plain.replace(last + 1, plain.npos, ".");
    if (depth > 0 || subscripts) {
      depth += c == '[' ? 1 : c == ']' ? -1 : 0;
    } else {
      plain += c;
    }
  }
  return plain;
}

std::vector<std::string> names_in(std::string_view targets) {
  std::string plain = without_subscripts(targets);
  std::ranges::replace_if(
      plain, [](char c) { return std::string_view("(),[]=*").find(c) != std::string_view::npos; }, ' ');
  std::vector<std::string> names;
  for (std::string_view rest = trim(plain); !rest.empty();) {
    if (const std::string_view word = take_word(rest); is_python_name(word)) names.emplace_back(word);
  }
  return names;
}

void classify(PythonStatement& statement, std::string_view text) {
  const std::string_view word = text.substr(0, text.find_first_of(" :("));
  const bool is_head = inference::is_one_of(word, {"def", "for", "while", "if", "elif", "else", "with"});
  if (is_head) statement.keyword = word;
  if (word == "for") statement.targets = names_in(text.substr(word.size(), text.find(" in ") - word.size()));
  if (is_head) text.remove_prefix(std::min(text.find(':'), text.size() - 1) + 1);  // which may have its body after it
  const std::vector<std::string_view> parts = split(text, ';');
  for (const std::string_view part : parts) {
    size_t equals = part.npos, count = 0;
    for (size_t at = 1; at + 1 < part.size(); ++at) {
      const bool shifts = at > 1 && (part.substr(at - 2, 2) == "<<" || part.substr(at - 2, 2) == ">>");
      const bool compares =
          part[at + 1] == '=' || (!shifts && std::string_view("=!<>").find(part[at - 1]) != part.npos);
      if (part[at] == '=' && !compares) equals = at, ++count;
    }
    if (count == 0) continue;
    std::string_view left = part.substr(0, std::min(equals, part.find(':')));
    left = left.substr(0, left.find_last_not_of("+-*/%&|^<>@ ") + 1);
    std::ranges::copy(names_in(left), std::back_inserter(statement.targets));
    statement.is_plain = !is_head && parts.size() == 1 && count == 1 && left.find_first_of("[.*") == left.npos;
    // `a += b` is no copy of b.
    statement.value = fmt::format("{}{}", trim(part.substr(left.size(), equals - left.size())).empty() ? "" : "+",
                                  trim(part.substr(equals + 1)));
  }
}

void find_block_ends(std::vector<PythonStatement>& statements) {
  std::vector<size_t> open;
  for (size_t index = 0; index <= statements.size(); ++index) {
    for (; !open.empty() && (index == statements.size() || statements[index].indent <= statements[open.back()].indent);
         open.pop_back())
      statements[open.back()].end = index;
    open.push_back(index);
    if (open.size() > kDeepestPython) throw Error("the source is nested more than {} deep", kDeepestPython);
  }
}

}  // namespace

std::vector<PythonStatement> read_python_function(std::span<const std::string> lines, uint32_t first) {
  std::vector<PythonStatement> statements;
  for (uint32_t number = first; number - 1 < lines.size(); ++number) {
    PythonStatement statement{number, number, lines[number - 1].find_first_not_of(" \t")};
    LineJoiner joiner;
    while (joiner.add(lines[number - 1]) && number < lines.size()) statement.last = ++number;
    const std::string_view text = trim(joiner.text);
    if (text.empty() || (statements.empty() && text.starts_with('@'))) continue;
    if (!statements.empty() && statement.indent <= statements[0].indent) break;
    classify(statement, text);
    statement.is_plain &= joiner.inner_targets.empty();
    std::ranges::move(joiner.inner_targets, std::back_inserter(statement.targets));
    statements.push_back(std::move(statement));
  }
  if (statements.empty() || statements[0].keyword != "def") throw Error("the source has changed");
  find_block_ends(statements);
  return statements;
}

}  // namespace warpstop::symbols
