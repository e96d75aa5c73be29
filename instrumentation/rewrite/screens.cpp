#include "instrumentation/rewrite/screens.h"

#include "instrumentation/rewrite/condition_code.h"

namespace warpstop::rewrite {
namespace {

using namespace sass;
using Operation = Condition::Operation;

constexpr size_t kMostScreens = 3;

/// The node that has a value's low word, if that takes no arithmetic.
const Condition& low_word(const Condition& node) {
  const bool between_integers =
      node.operation == Operation::kConvert && !is_float(node.type) && !is_float(node.operands[0].type);
  const bool keeps =
      between_integers || node.operation == Operation::kReinterpret || node.operation == Operation::kJoin;
  return keeps ? low_word(node.operands[0]) : node;
}

Compare mirrored(Compare compare) {
  if (compare == Compare::kLess) return Compare::kGreater;
  return compare == Compare::kLessEqual ? Compare::kGreaterEqual : compare;
}

std::optional<Screen> as_screen(const Condition& node) {
  const std::optional<Compare> compare = comparison_of(node);
  if (!compare) return std::nullopt;
  const bool constant_first = node.operands[0].operation == Operation::kConstant;
  const Condition &constant = node.operands[constant_first ? 0 : 1], &value = node.operands[constant_first ? 1 : 0];
  if (constant.operation != Operation::kConstant) return std::nullopt;
  // Wide integers can only be equal if their low words are.
  if (is_wide(value.type) && (is_float(value.type) || compare != Compare::kEqual)) return std::nullopt;

  Screen screen{.type = is_wide(value.type) ? Number::kU32 : number_type(value),
                .compare = constant_first ? mirrored(*compare) : *compare,
                .constant = static_cast<uint32_t>(constant.value)};
  const Condition& word = low_word(value);
  if (word.operation == Operation::kRegister) {
    screen.reg = Reg{static_cast<uint8_t>(word.value)};
    return screen;
  }
  screen.special = index_register(word);
  return screen.special ? std::optional(screen) : std::nullopt;
}

/// In `a && b`, a lane that is undecided about `a` must stop whatever `b` is.
void collect_screens(const Condition& node, std::vector<Screen>& screens) {
  if (const std::optional<Screen> screen = as_screen(node)) return screens.push_back(*screen);
  if (node.operation != Operation::kSelect || node.operands[2] != Condition::constant(node.type, 0)) return;
  collect_screens(node.operands[0], screens);
  if (!may_be_undecided(node.operands[0])) collect_screens(node.operands[1], screens);
}

}  // namespace

std::vector<Screen> screens_of(const Trap& trap, const Target& target, const RegisterPlan& registers) {
  std::vector<Screen> screens;
  // Where warps cooperate, results may be in flight that no scoreboard tells of.
  if (!trap.condition || !registers.predicate || target.keeps_records()) return screens;
  collect_screens(*trap.condition, screens);
  std::erase_if(screens, [&](const Screen& screen) {
    return screen.special ? !registers.scratch : screen.reg.number >= target.slot.registers;
  });
  if (screens.size() > kMostScreens) screens.erase(screens.begin() + kMostScreens, screens.end());
  return screens;
}

void emit_screens(Workspace& w, std::span<const Screen> screens, Label passed) {
  const Pred passes = w.plan.predicate.value_or(PT);
  Arithmetic math(w.code, PT);
  Pred so_far = PT;
  for (const Screen& screen : screens) {
    const Reg value = screen.special ? w.plan.scratch.value_or(RZ) : screen.reg;
    screen.special ? w.code.read(value, *screen.special) : w.wait_for(value);
    math.compare(screen.type, passes, value, screen.compare, screen.constant, so_far);
    so_far = passes;
  }
  w.code.any(passes, passes);
  w.code.when(passes).branch(passed);
}

}  // namespace warpstop::rewrite
