#pragma once

// What each variable of a Triton kernel stands for at a line. The intermediate code labels operations with the name
// that their statement assigns, but has no trace of `a = b`, so the Python source is read beside it.

#include <span>

#include "runtime/symbols/python_source.h"
#include "runtime/symbols/triton/ir.h"

namespace warpstop::symbols::inference {

class PythonNames {
 public:
  /// A variable whose value is not known has a null one.
  using Names = std::vector<std::pair<std::string, const IrValue*>>;

  /// `kernel` is from the code before any optimization. Throws an Error if the source is not what that was made of.
  PythonNames(const IrOperation& kernel, std::span<const std::string> lines);

  bool contains(uint32_t line) const;
  /// Just before a line, the parameters first.
  Names at(uint32_t line) const;
  /// Whether a statement assigns a name anywhere.
  bool assigns(std::string_view name) const;

 private:
  struct Statement : PythonStatement {
    std::vector<const IrOperation*> operations;
  };

  void attach(const IrOperation& operation);

  /// Each gives true once it has come to the line.
  bool run_block(size_t first, size_t end, uint32_t line, Names& names, bool repeats) const;
  bool run_loop(size_t index, uint32_t line, Names& names, bool repeats) const;
  bool run_branches(size_t index, size_t end, uint32_t line, Names& names, bool repeats) const;
  void assign(const Statement& statement, Names& names, bool repeats) const;
  void forget_assigned(size_t first, size_t end, Names& names) const;
  bool holds(size_t index, uint32_t line) const {
    return statements_[index].first <= line && line <= statements_[statements_[index].end - 1].last;
  }

  const IrOperation& kernel_;
  std::vector<Statement> statements_;  ///< the first is the `def`
};

}  // namespace warpstop::symbols::inference
