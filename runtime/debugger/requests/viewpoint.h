#pragma once

#include "runtime/debugger/session.h"
#include "runtime/expression/evaluator.h"

namespace warpstop::debugger {

/// The frame that a scope names, for the length of one request. With no stop it still serves constants and `$1`.
class Viewpoint {
 public:
  /// Throws a Failure if the scope names a thread or a frame that there is not.
  explicit Viewpoint(Session& session, const api::Scope& scope = {});

  expression::Evaluator& evaluator() { return *evaluator_; }
  ThreadId thread() const { return thread_; }
  const symbols::Frame& frame() const { return frame_; }

  expression::Value evaluate(const expression::Expression& expression) {
    return evaluator_->evaluate(expression, thread_, frame_);
  }
  symbols::TypeRef type_of(const expression::Expression& expression) {
    return evaluator_->type_of(expression, thread_, frame_);
  }
  expression::Value address_in(std::string_view text);
  expression::Format format(api::Format letter = {});

  /// The arguments or the locals of one of the thread's frames. `briefly` leaves out what is large.
  std::vector<api::Value> variables(const symbols::Frame& frame, bool arguments, api::Format letter = {},
                                    bool briefly = false);

 private:
  Session& session_;
  ThreadId thread_;
  symbols::Frame frame_;
  std::unique_ptr<expression::Evaluator> evaluator_;
};

api::Value describe(const expression::Value& value, const expression::Format& format);

/// Throws an Error that asks for an expression if there is no text.
expression::Expression parse_expression(std::string_view text);
/// The same, and throws a Failure if it assigns.
expression::Expression parse_without_assignment(std::string_view text);
/// Whether evaluating it would change anything.
bool assigns(const expression::Syntax& syntax);

/// The flat index of a block of a stop, or of a thread in it. Numbers that are left out are those of `current`.
/// Each throws a Failure that says why if there is no such thing, or if the block is not saved.
uint64_t saved_block_index(const state::Stop& stop, std::span<const uint32_t> numbers, uint64_t current);
uint32_t thread_index(const state::Stop& stop, std::span<const uint32_t> numbers, uint32_t current);
/// Throws one if the thread has exited.
void require_alive(const state::Stop& stop, ThreadId thread);

}  // namespace warpstop::debugger
