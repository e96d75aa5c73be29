#include "runtime/symbols/triton/python_names.h"

#include <algorithm>

#include "runtime/symbols/cpp_source/preprocessor.h"
#include "support/error.h"
#include "support/words.h"

namespace warpstop::symbols::inference {
namespace {

const IrValue* value_of(const PythonNames::Names& names, std::string_view name) {
  const auto found = std::ranges::find(names, name, [](const auto& each) { return std::string_view(each.first); });
  return found == names.end() ? nullptr : found->second;
}

void set_value(PythonNames::Names& names, const std::string& name, const IrValue* value) {
  const auto found = std::ranges::find(names, name, [](const auto& each) { return each.first; });
  found == names.end() ? names.push_back({name, value}) : void(found->second = value);
}

/// The printer adds `_7` to a name that it has used before.
bool is_printed_as(const IrValue& value, std::string_view name) {
  const std::string_view rest = std::string_view(value.name).substr(std::min(name.size(), value.name.size()));
  return value.name.starts_with(name) &&
         (rest.empty() || (rest[0] == '_' && rest.find_first_not_of("0123456789", 1) == rest.npos));
}

}  // namespace

PythonNames::PythonNames(const IrOperation& kernel, std::span<const std::string> lines) : kernel_(kernel) {
  for (PythonStatement& each : read_python_function(lines, kernel.place.line)) statements_.push_back({std::move(each)});
  attach(kernel);
}

void PythonNames::attach(const IrOperation& operation) {
  for (const IrOperation::Region& region : operation.regions) {
    for (const IrOperation* inner : region) {
      attach(*inner);
      const auto found = std::ranges::find_if(statements_, [&](const Statement& each) {
        return each.first <= inner->place.line && inner->place.line <= each.last;
      });
      if (found != statements_.end()) found->operations.push_back(inner);
      const bool is_labelled = !inner->label.empty() && inner->place.line != 0 && inner->regions.empty();
      if (is_labelled && (found == statements_.end() || (found->keyword.empty() && found->targets.empty()) ||
                          (found->is_plain && found->targets.size() == 1 && !assigns(inner->label)))) {
        throw Error("the source has changed");
      }
    }
  }
}

bool PythonNames::contains(uint32_t line) const { return holds(0, line); }

bool PythonNames::assigns(std::string_view name) const {
  return std::ranges::any_of(statements_,
                             [&](const Statement& each) { return std::ranges::count(each.targets, name) != 0; });
}

void PythonNames::forget_assigned(size_t first, size_t end, Names& names) const {
  for (size_t index = first; index < end; ++index) {
    for (const std::string& name : statements_[index].targets) set_value(names, name, nullptr);
  }
}

/// A statement's value is the result of its last operation. `repeats` is for a loop that Triton has unrolled.
void PythonNames::assign(const Statement& statement, Names& names, bool repeats) const {
  const IrOperation* last = statement.operations.empty() ? nullptr : statement.operations.back();
  const size_t count = statement.targets.size();
  const bool is_whole = statement.is_plain && !repeats && last != nullptr && last->results.size() == count &&
                        (count > 1 ? last->name == "tt.call" : last->label == statement.targets[0]);
  const IrValue* copied =
      statement.is_plain && !repeats && count == 1 && last == nullptr ? value_of(names, statement.value) : nullptr;
  for (size_t i = 0; i < count; ++i) set_value(names, statement.targets[i], is_whole ? last->results[i] : copied);
}

bool PythonNames::run_loop(size_t index, uint32_t line, Names& names, bool repeats) const {
  const Statement& head = statements_[index];
  const auto found = std::ranges::find(head.operations, "scf.for", &IrOperation::name);
  const IrOperation* loop = found == head.operations.end() || repeats ? nullptr : *found;
  const Names before = names;
  forget_assigned(index, head.end, names);
  if (head.first <= line && line <= head.last) return true;
  const bool is_inside = holds(index, line);
  for (size_t i = 0; loop != nullptr && i < loop->results.size() && i + 1 < loop->arguments.size(); ++i) {
    const auto is_it = [&](const auto& each) {
      return is_printed_as(*loop->arguments[i + 1], each.first) && each.second == loop->first_value(i);
    };
    if (std::ranges::count_if(before, is_it) != 1) continue;
    set_value(names, std::ranges::find_if(before, is_it)->first, is_inside ? loop->arguments[i + 1] : loop->results[i]);
  }
  if (!is_inside) return false;
  // A loop that counts down computes its variable from another counter.
  if (loop != nullptr && !loop->arguments.empty() && head.targets.size() == 1 &&
      is_printed_as(*loop->arguments[0], head.targets[0])) {
    set_value(names, head.targets[0], loop->arguments[0]);
  }
  run_block(index + 1, head.end, line, names, loop == nullptr);
  return true;
}

/// An `if` on a constant has no operation of its own, and leaves none of the branches that it does not take.
bool PythonNames::run_branches(size_t index, size_t end, uint32_t line, Names& names, bool repeats) const {
  bool is_constant = true;
  std::vector<size_t> compiled, doubtful;
  for (size_t at = index; at < end; at = statements_[at].end) {
    const Statement& head = statements_[at];
    if (holds(at, line)) {
      line <= head.last ? forget_assigned(at, at + 1, names) : void(run_block(at + 1, head.end, line, names, repeats));
      return true;
    }
    is_constant &= head.operations.empty() && head.targets.empty();
    const auto body = std::span(statements_).subspan(at + 1, head.end - at - 1);
    const auto must_compute = [&](const Statement& each) {
      return each.indent == body[0].indent && each.keyword.empty() && each.value.find("load(") != std::string::npos;
    };
    if (std::ranges::any_of(body, [](const Statement& each) { return !each.operations.empty(); })) {
      compiled.push_back(at);
    } else if (std::ranges::none_of(body, must_compute)) {
      doubtful.push_back(at);
    }
  }
  if (is_constant && compiled.size() == 1)
    return run_block(compiled[0] + 1, statements_[compiled[0]].end, line, names, repeats);
  if (!is_constant || !compiled.empty()) return forget_assigned(index, end, names), false;
  for (const size_t at : doubtful) forget_assigned(at, statements_[at].end, names);
  return false;
}

bool PythonNames::run_block(size_t first, size_t end, uint32_t line, Names& names, bool repeats) const {
  for (size_t index = first, next = 0; index < end; index = next) {
    const Statement& statement = statements_[index];
    next = statement.end;
    if (line < statement.first) return true;
    if (statement.keyword == "for" || statement.keyword == "while") {
      if (run_loop(index, line, names, repeats)) return true;
    } else if (statement.keyword == "if") {
      while (next < end && is_one_of(statements_[next].keyword, {"elif", "else"})) next = statements_[next].end;
      if (run_branches(index, next, line, names, repeats)) return true;
    } else if (statement.keyword.empty() && line > statement.last) {
      if (!statement.targets.empty()) assign(statement, names, repeats);
    } else {
      if (!statement.keyword.empty()) forget_assigned(index, next, names);
      if (holds(index, line)) return true;
    }
  }
  return false;
}

PythonNames::Names PythonNames::at(uint32_t line) const {
  Names names;
  for (const IrValue* parameter : kernel_.arguments) names.emplace_back(parameter->name, parameter);
  run_block(1, statements_.size(), line, names, false);
  return names;
}

}  // namespace warpstop::symbols::inference
