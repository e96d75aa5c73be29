// The debugger's own variables, `$name`, as scripts use them.
#pragma once

#include "runtime/debugger/requests/viewpoint.h"

namespace warpstop::debugger {

/// An expression that may also step convenience variables, as in `a[$i++]` or `--$n > 0`. Each must occur only once,
/// and the expression must have no operand that may go unevaluated, so that the order of the steps cannot matter.
class SteppingExpression {
 public:
  /// Throws an Error if the text is no such expression.
  explicit SteppingExpression(std::string_view text) : expression_(parse_expression(take_steps(text))) {}

  const expression::Syntax& root() const { return expression_.root(); }
  bool steps() const { return !steps_.empty(); }
  bool has_effect() const { return steps() || assigns(root()); }

  /// Carries out its steps and assignments, and announces the variables that they change.
  expression::Value evaluate(Session& session, Viewpoint& view) const;

 private:
  struct Step {
    std::string name;
    char sign = '+';
    bool comes_first = false;
  };

  /// Gives the text with spaces in place of their operators.
  std::string take_steps(std::string_view text);

  std::vector<Step> steps_;
  expression::Expression expression_;
};

/// Gives a variable a value, and announces that.
void set_convenience(Session& session, const std::string& name, expression::Value value);
/// Sets or unsets one that each debugger keeps up for itself, and so does not announce.
void set_own_convenience(Session& session, const std::string& name, std::optional<int> value);

}  // namespace warpstop::debugger
