#include "runtime/debugger/requests/viewpoint.h"

#include <algorithm>

#include "runtime/debugger/history/last_execution.h"
#include "runtime/debugger/history/thread_log.h"
#include "runtime/debugger/history/timeline.h"
#include "runtime/expression/classes.h"
#include "support/text.h"
#include "support/words.h"

namespace warpstop::debugger {
namespace {

constexpr api::ErrorKind kNotFound = api::ErrorKind::kNotFound;

uint64_t flat_index(std::span<const uint32_t> numbers, Dim3 extent, uint64_t current, bool of_block) {
  Dim3 at = extent.unflatten(current);
  const std::array axes{&at.x, &at.y, &at.z};
  if (numbers.size() > axes.size()) throw Error("There are at most three coordinates.");
  for (size_t i = 0; i < numbers.size(); ++i) *axes[i] = numbers[i];
  if (extent.contains(at)) return extent.flatten(at);
  throw api::Failure(kNotFound, "There is no {} {}: the {} is {}.", of_block ? "block" : "thread", coordinates_text(at),
                     of_block ? "grid" : "block", coordinates_text(extent));
}

ThreadId live_thread(const state::Stop& stop, const api::Thread& named) {
  const auto numbers = [](Dim3 at) { return std::array{at.x, at.y, at.z}; };
  const ThreadId thread{saved_block_index(stop, numbers(named.block), 0), thread_index(stop, numbers(named.thread), 0)};
  require_alive(stop, thread);
  return thread;
}

symbols::Frame frame_at_level(Target& target, ThreadId thread, size_t level) {
  const size_t hidden = target.stop_frame(thread), index = hidden + std::min(level, symbols::kMostFrames);
  std::vector<symbols::Frame> frames = symbols::unwind(target.symbols(), target.stop(), thread, index + 1).frames;
  if (level > 0 && index >= frames.size()) throw api::Failure(kNotFound, "No frame at level {}.", level);
  return std::move(frames[std::min(index, frames.size() - 1)]);
}

}  // namespace

Viewpoint::Viewpoint(Session& session, const api::Scope& scope) : session_(session) {
  if (!session.stops.is_stopped() && !scope.thread && !scope.frame) {
    evaluator_ = std::make_unique<expression::Evaluator>(&session.history);
    return;
  }
  Target& target = session.target();
  thread_ = scope.thread ? live_thread(target.stop(), *scope.thread) : target.focus();
  frame_ = scope.thread || scope.frame ? frame_at_level(target, thread_, scope.frame.value_or(0)) : target.frame();
  target.timeline().keep(thread_.block);  // which an expression can change
  evaluator_ = std::make_unique<expression::Evaluator>(target.symbols(), target.stop(), target.timeline(),
                                                       *target.launch().module, &session.history);
  evaluator_->set_thread_history([&target](ThreadId thread, cubin::CodeAddress instruction) {
    return last_execution([&] { return ThreadLogs::of(target, thread.block)->latest(thread.thread, instruction); });
  });
}

expression::Value Viewpoint::address_in(std::string_view text) {
  return evaluator_->address_in(parse_expression(text), thread_, frame_);
}

expression::Format Viewpoint::format(api::Format letter) {
  if (letter && api::kFormatLetters.find(*letter) == std::string_view::npos) throw api::bad_format({&*letter, 1});
  return {.letter = letter.value_or(0),
          .most_elements = session_.inspection.most_elements,
          .spaces = session_.stops.is_stopped() ? &evaluator_->spaces() : nullptr,
          .thread = thread_};
}

std::vector<api::Value> Viewpoint::variables(const symbols::Frame& frame, bool arguments, api::Format letter,
                                             bool briefly) {
  std::vector<api::Value> values;
  const symbols::Symbols& known = session_.target().symbols();
  for (const symbols::Variable& variable :
       briefly&& arguments ? known.parameters_in(frame.scope) : known.variables_in(frame.scope)) {
    if ((variable.role == symbols::Variable::Role::kParameter) != arguments) continue;
    const symbols::Type& type = *variable.type;
    const bool is_reference = type.kind == symbols::Type::Kind::kReference;
    expression::Format form = format(letter);
    if (briefly && is_reference) form.spaces = nullptr;
    api::Value value{.type = printable(symbols::type_name(type)), .value = "..."};
    try {
      if (!briefly || type.is_scalar() || is_reference || type.size <= sizeof(uint64_t)) {
        value = describe(evaluator_->evaluate(variable, thread_, frame), form);
      }
    } catch (const Error& error) {
      value.value = fmt::format("<error: {}>", *(value.error = error.what()));
    }
    value.name = printable(variable.name);
    value.inferred = std::holds_alternative<symbols::Inferred>(variable.location) && !value.unavailable;
    value.pretty = session_.inspection.pretty && !briefly;
    values.push_back(std::move(value));
  }
  return values;
}

api::Value describe(const expression::Value& value, const expression::Format& format) {
  using TypeKind = symbols::Type::Kind;
  api::Value shown{{},
                   printable(symbols::type_name(*value.type)),
                   expression::format_value(value, format),
                   api::unless_empty(value.unavailable)};
  if (shown.unavailable) return shown;
  const symbols::Type& type = value.type->kind == TypeKind::kReference ? *value.type->target : *value.type;
  if (type.kind == TypeKind::kStruct) shown.members_ = expression::member_names(type);
  if (type.kind == TypeKind::kArray) shown.elements = type.count;
  if (value.type->kind == TypeKind::kPointer && value.label.empty()) {
    static_assert(api::Space::kConstant == api::Space(expression::Space::kConstant));
    shown.pointer = {{value.bits()}, api::Space(value.space), type.target->size};
  }
  return shown;
}

expression::Expression parse_expression(std::string_view text) {
  if (text.empty()) throw Error("Argument required (an expression).");
  return expression::Expression::parse(text);
}

expression::Expression parse_without_assignment(std::string_view text) {
  expression::Expression parsed = parse_expression(text);
  if (assigns(parsed.root())) throw api::Failure(api::ErrorKind::kRefused, "An assignment is not allowed here.");
  return parsed;
}

bool assigns(const expression::Syntax& syntax) {
  return syntax.kind == expression::Syntax::Kind::kAssign || std::ranges::any_of(syntax.operands, assigns);
}

uint64_t saved_block_index(const state::Stop& stop, std::span<const uint32_t> numbers, uint64_t current) {
  const uint64_t block = flat_index(numbers, stop.shape.grid, current, true);
  const state::BlockStatus status = stop.block_status(block);
  if (status == state::BlockStatus::kSaved) return block;
  throw api::Failure(kNotFound, "Block {} has {}. \"info cuda blocks\" lists the saved ones.",
                     coordinates_text(stop.shape.grid.unflatten(block)),
                     status == state::BlockStatus::kFinished ? "finished" : "not started");
}

uint32_t thread_index(const state::Stop& stop, std::span<const uint32_t> numbers, uint32_t current) {
  return flat_index(numbers, stop.shape.block, current, false);
}

void require_alive(const state::Stop& stop, ThreadId thread) {
  if (stop.find_thread(thread) != nullptr) return;
  throw api::Failure(kNotFound, "That thread has exited: block {}, thread {}.",
                     coordinates_text(stop.shape.grid.unflatten(thread.block)),
                     coordinates_text(stop.shape.block.unflatten(thread.thread)));
}

}  // namespace warpstop::debugger
