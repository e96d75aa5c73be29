#pragma once

#include "runtime/commands/session.h"
#include "runtime/expression/evaluator.h"
#include "runtime/expression/format.h"

namespace warpstop::commands {

struct PrintSettings {
  uint64_t most_elements = expression::Format{}.most_elements;
};

/// The focus thread's selected frame, for the length of one command. With no stop it still serves constants and `$1`.
class Viewpoint {
 public:
  explicit Viewpoint(Session& session);

  expression::Evaluator& evaluator() { return *evaluator_; }
  ThreadId thread() const { return thread_; }
  const symbols::Frame& frame() const { return frame_; }

  expression::Value evaluate(const expression::Expression& expression) {
    return evaluator_->evaluate(expression, thread_, frame_);
  }
  expression::Format format(char letter = 0);
  /// The members "type", "value" (as text) and, if the value is not known, "unavailable".
  static Json describe(const expression::Value& value, const expression::Format& format);
  /// The same with a "name", for a variable of one of the thread's frames. If it cannot be read, it has an "error".
  Json describe(const symbols::Variable& variable, const symbols::Frame& frame, const expression::Format& format);

 private:
  Session& session_;
  ThreadId thread_;
  symbols::Frame frame_;
  std::unique_ptr<expression::Evaluator> evaluator_;
};

/// Removes a leading `/FORMAT` from a command's arguments, and gives what follows the slash.
std::string_view take_format(std::string_view& arguments);
/// The same for commands that take one letter: 0 if there is none.
char take_format_letter(std::string_view& arguments);
/// Throws an Error that asks for an expression if there is no text.
expression::Expression parse_expression(std::string_view text);

/// Names, or after `.` and `->` members, for the last word of an expression.
std::vector<std::string> complete_expression(Session& session, std::string_view arguments);

/// `x`, which `display/i` and `display/s` are too.
Json examine_memory(Session& session, std::string_view arguments);
std::string render_memory(const Json& data);

}  // namespace warpstop::commands
