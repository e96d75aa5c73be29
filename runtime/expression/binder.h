#pragma once

#include <functional>

#include "runtime/expression/names.h"

namespace warpstop::expression {

/// Resolves an expression's names and applies C's rules, without reading any thread. Errors point at the place.
class Binder {
 public:
  /// Gives a term's value in the one thread that the expression is for.
  using Peek = std::function<uint64_t(const Term&)>;

  /// `peek` serves where a value decides the result's shape: the `n` of `a@n`, an index into a copied array, and a
  /// container's extents.
  /// Without it those must be constants.
  Binder(Names names, const Expression& expression, Peek peek = {});

  const Syntax& root() const { return expression_->root(); }
  /// Assignments are refused: the evaluator carries out those that are at the top.
  Operand bind(const Syntax& syntax) const;
  /// The whole expression, as 0 or 1.
  Term bind_condition() const;
  /// The type that a node names, or else the type of its value.
  TypeRef type_of(const Syntax& syntax) const;

  /// Runs `step`, and makes any Error from it point at a node.
  template <typename Step>
  auto at(const Syntax& syntax, const Step& step) const {
    try {
      return step();
    } catch (const Error& error) {
      throw error_at(expression_->text(), syntax.position, error.what());
    }
  }

 private:
  Operand apply(const Syntax& syntax, std::vector<Operand>& operands) const;
  Operand select_member(Operand whole, std::string_view name) const;
  Operand bind_subscripts(const Syntax& syntax) const;
  void bind_list(const Syntax& list, std::vector<Operand>& items) const;
  Operand bind_void_test(const Syntax& syntax) const;
  Operand bind_application(const Syntax& syntax) const;
  Operand call(const std::string& name, std::vector<Operand> arguments) const;
  Operand cast(const Syntax& syntax, Operand operand) const;
  Operand contents(Operand operand) const;
  Operand index(Operand array, Operand position) const;
  Operand repeat(Operand first, Operand count) const;
  int64_t known_integer(Operand operand, const char* what) const;

  Names names_;
  std::shared_ptr<const Expression> reparsed_;
  const Expression* expression_;
  Peek peek_;
};

}  // namespace warpstop::expression
