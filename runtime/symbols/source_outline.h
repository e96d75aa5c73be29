#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/symbols/declaration.h"

namespace warpstop::symbols {

/// Lines of a source file, both ends included.
struct LineSpan {
  uint32_t first = 0, last = 0;

  bool contains(uint32_t line) const { return first <= line && line <= last; }
  bool operator==(const LineSpan&) const = default;
};

/// What the words and brackets of a C++ file tell without compiling it: where a variable is assigned, and what
/// namespace a line is in. nvcc's debug information loses both. Macros are not expanded.
class SourceOutline {
 public:
  explicit SourceOutline(std::span<const std::string> lines);

  struct Assignment {
    LineSpan statement;
    bool declares = false;
    bool comes_last = false;  ///< it is `name = ...;` alone on its lines, which so do nothing after it
    /// The variable is only an argument, which a macro or an `asm` statement may assign.
    bool is_possible = false;
    /// It also copies the old value elsewhere, as `a, b = b, a` does, so a record on its line may be of that value.
    bool is_swap = false;
    std::vector<LineSpan> blocks;      ///< the braces around it, innermost first, without the line of each `{`
    std::vector<LineSpan> conditions;  ///< of the `if` statements around it, and whole `#if` branches
  };
  /// Of the local or parameter that is declared on a line, in order. None if that line does not have the name.
  std::optional<std::vector<Assignment>> assignments(std::string_view name, uint32_t declared) const;

  /// Whether a line holds statements that are never reached, as every path before it returns, breaks or continues.
  bool follows_jump(uint32_t line) const;

  /// Whether a line begins in the `else` branch of an `if` whose condition is on another line.
  bool is_in_else(uint32_t line, uint32_t condition_line) const;

  /// Whether a line is all of the body of a loop whose header is on another.
  bool is_whole_loop_body(uint32_t line) const;
  /// In how many loops of its function a line begins.
  unsigned loops_around(uint32_t line) const;

  /// The namespaces and classes around the definition of a type on a line, outermost first. None if it is not there.
  std::optional<std::vector<std::string>> scopes_of_type(std::string_view name, uint32_t declared) const;

  /// A class or a function with a body.
  struct Definition {
    std::string name;  ///< with no scope and no template arguments; "operator" for every operator
    uint32_t line = 0;
    bool is_class = false;
    /// For each of its template arguments, the parameter that stands for it. Where a specialization has
    /// something else, that is the text of one with no name.
    Declarations parameters;
    Declarations members;  ///< a class's static constants, enumerators and `using` names
    bool is_specialization = false;
  };
  /// Those that a line is in or begins, innermost first. A member that is defined outside its class gives the class
  /// too.
  std::vector<Definition> definitions_around(uint32_t line) const;
  /// Specializations too.
  std::vector<Definition> classes_named(std::string_view name) const;

 private:
  friend class DefinitionReader;

  static constexpr size_t kNoToken = SIZE_MAX;

  struct Token {
    std::string text;
    uint32_t line = 0;
    size_t opener = kNoToken;   ///< the innermost bracket that is open before it
    size_t partner = kNoToken;  ///< of a bracket
    bool is_unreachable = false;
  };

  void add_directive(std::string_view line, uint32_t number, std::vector<uint32_t>& open);
  void add_tokens(std::string_view line, uint32_t number, bool& in_comment);
  void match_brackets();
  void mark_unreachable();
  bool enter_label(size_t at);

  std::string_view text(size_t at) const { return at < tokens_.size() ? tokens_[at].text : std::string_view(); }
  uint32_t line(size_t at) const { return tokens_[std::min(at, tokens_.size() - 1)].line; }
  size_t first_on(uint32_t line) const;
  size_t find(std::string_view name, uint32_t line) const;
  bool is_declared_at(size_t at) const;
  bool is_assigned_at(size_t at) const;
  size_t scope_end(size_t declaration) const;
  size_t statement_start(size_t at) const;
  size_t statement_end(size_t at) const;
  size_t condition_before(size_t at) const;
  size_t head_before(size_t at) const;
  bool opens_statement(size_t brace) const;
  size_t after_cases(size_t at) const;
  size_t breakable_around(size_t at) const;
  bool can_leave_switch(size_t brace) const;
  bool ends_in_jump(size_t last) const;
  Assignment describe(size_t at) const;

  std::vector<Token> tokens_;
  std::vector<LineSpan> conditional_text_;
};

}  // namespace warpstop::symbols
