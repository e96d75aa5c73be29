#include "runtime/symbols/python_assignments.h"

#include <algorithm>

namespace warpstop::symbols {
namespace {

/// The statements whose blocks hold another, innermost first.
std::vector<const PythonStatement*> statements_around(std::span<const PythonStatement> function, size_t index) {
  std::vector<const PythonStatement*> around;
  for (size_t outer = index; outer-- > 0;) {
    if (function[outer].end > index) around.push_back(&function[outer]);
  }
  return around;
}

bool is_loop(const PythonStatement& statement) { return statement.keyword == "for" || statement.keyword == "while"; }

}  // namespace

PythonAssignments::PythonAssignments(std::span<const PythonStatement> function, std::string_view name) {
  for (size_t index = 0; index < function.size(); ++index) {
    const PythonStatement& statement = function[index];
    if (std::ranges::count(statement.targets, name) == 0) continue;
    SourceOutline::Assignment assignment{.statement = {statement.first, statement.last}};
    uint32_t first_line = statement.first;
    for (const PythonStatement* outer : statements_around(function, index)) {
      assignment.blocks.push_back({outer->last + 1, function[outer->end - 1].last});
      if (is_loop(*outer)) first_line = outer->first;
    }
    // A variable outlives a trip of its loop, so only outside loops is its first value a declaration's.
    assignment.declares = all.empty() && (first_line == statement.first || is_loop(statement));
    assignment.is_swap =
        statement.targets.size() > 1 && !all.empty() && statement.value.find(name) != std::string::npos;
    all.push_back(std::move(assignment));
    first_lines.push_back(first_line);
  }
}

}  // namespace warpstop::symbols
