#include <algorithm>

#include "runtime/debugger/requests/requests.h"
#include "runtime/debugger/requests/viewpoint.h"
#include "runtime/expression/classes.h"
#include "runtime/expression/names.h"
#include "runtime/expression/operators.h"
#include "runtime/expression/tokens.h"
#include "support/words.h"

namespace warpstop::debugger {
namespace {

/// The operand that a text ends with: `a[i].b` of `x + a[i].b`.
std::string_view last_operand(std::string_view text) {
  size_t start = text.size();
  for (int depth = 0; start > 0; --start) {
    const char c = text[start - 1];
    if (c == ')' || c == ']') {
      ++depth;
    } else if (depth > 0) {
      depth -= c == '(' || c == '[' ? 1 : 0;
    } else if (text.substr(0, start).ends_with("->")) {
      --start;
    } else if (!expression::is_name_character(c) && c != '.' && c != '$' && c != ':') {
      break;
    }
  }
  return text.substr(start);
}

/// Names or, after `.` and `->`, members.
std::vector<std::string> words_of_expression(Session& session, const api::Scope& scope, std::string_view before) {
  Viewpoint view(session, scope);
  if (const size_t symbol = before.ends_with("->") ? 2 : before.ends_with('.') ? 1 : 0; symbol != 0) {
    symbols::TypeRef type = view.type_of(parse_expression(last_operand(before.substr(0, before.size() - symbol))));
    while (type->target) type = type->target;
    return expression::member_names(*type);
  }
  std::vector<std::string> names = view.evaluator().names(view.frame().scope, view.frame().pc).all();
  std::ranges::move(expression::function_names(), std::back_inserter(names));
  for (const auto& variable : session.history.variables) names.push_back(variable.first);
  names.emplace_back("$pc");
  return names;
}

}  // namespace

api::Words serve(Session& session, const api::CompleteWord& request) {
  // Only the last word is replaced, and in `reduce.c` that starts after the dot.
  const std::string before = request.text.substr(0, request.text.size() - last_word(request.text).size());
  api::Words found;
  const auto offer = [&](const std::string& text) {
    if (text.starts_with(request.text)) found.words.push_back(text.substr(before.size()));
  };
  if (request.subject == api::Subject::kExpression) {
    for (const std::string& word : words_of_expression(session, request.scope, before)) offer(before + word);
  } else if (request.subject == api::Subject::kBreakpoint) {
    for (const auto& [number, breakpoint] : session.breakpoints.all()) offer(before + std::to_string(number));
  } else {
    for (const auto& [id, module] : session.modules.loaded) {
      for (const std::string& name : module->symbols().function_names()) offer(name);
      for (const symbols::SourceFile& file : module->symbols().files()) offer(file.base_name() + ':');
    }
  }
  return found;
}

}  // namespace warpstop::debugger
