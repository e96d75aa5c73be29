#include "runtime/symbols/triton/operation_statements.h"

#include <algorithm>

#include "runtime/symbols/cpp_source/preprocessor.h"
#include "support/words.h"

namespace warpstop::symbols::inference {
namespace {

bool is_on_floats(const PtxStatement& statement) {
  return statement.opcode.find(".f") != std::string_view::npos ||
         statement.opcode.find(".bf") != std::string_view::npos || statement.is("selp") || statement.is("ld") ||
         statement.is("shfl");
}

bool makes_result(const PtxStatement& statement, std::string_view opcodes) {
  return opcodes.empty() ||
         opcodes.find(fmt::format(" {} ", statement.opcode.substr(0, statement.opcode.find('.')))) != opcodes.npos;
}

/// It brings another lane's part of a reduction.
bool is_butterfly(const PtxStatement& statement) { return statement.opcode.starts_with("shfl.sync.bfly"); }

/// The conversions of `x.to(a).to(b)` have one place. An opcode ends with the types of its result and its input.
bool converts_to(std::string_view opcode, std::string_view element) {
  const std::vector<std::string_view> words = split(opcode, '.');
  return words.size() >= 3 && words[words.size() - 2].starts_with(element);
}

/// The operation that computes a value, past those that only rearrange it.
const IrOperation* maker_of(const IrValue* value) {
  const auto rearranges = [](const IrOperation* owner) {
    return owner != nullptr && owner->operands.size() == 1 &&
           is_one_of(owner->name, {"tt.splat", "tt.broadcast", "tt.expand_dims", "ttg.convert_layout"});
  };
  for (size_t depth = 0; depth < IrModule::kDeepest && rearranges(value->owner); ++depth)
    value = value->owner->operands[0];
  return value->owner;
}

bool has_negated_factor(const IrOperation& operation, unsigned depth) {
  constexpr unsigned kDeepestFactor = 8;
  if (depth > kDeepestFactor || !is_one_of(operation.name, {"arith.mulf", "arith.divf", "arith.extf", "arith.truncf"}))
    return false;
  return std::ranges::any_of(operation.operands, [&](const IrValue* operand) {
    const IrOperation* maker = maker_of(operand);
    return maker != nullptr && (maker->name == "arith.negf" || has_negated_factor(*maker, depth + 1));
  });
}

}  // namespace

std::optional<std::string_view> opcodes_of(const IrOperation& operation) {
  constexpr std::pair<std::string_view, std::string_view> kOpcodes[] = {
      {"arith.addf", " add fma "},   {"arith.subf", " sub fma "}, {"arith.mulf", " mul "},
      {"arith.divf", " div "},       {"arith.maxnumf", " max "},  {"arith.minnumf", " min "},
      {"arith.maximumf", " max "},   {"arith.minimumf", " min "}, {"arith.extf", " cvt "},
      {"arith.truncf", " cvt "},     {"arith.sitofp", " cvt "},   {"arith.select", " selp "},
      {"math.exp", " ex2 "},         {"math.exp2", " ex2 "},      {"math.sqrt", " sqrt "},
      {"math.rsqrt", " rsqrt "},     {"math.fma", " fma "},       {"tt.precise_divf", " div "},
      {"tt.precise_sqrt", " sqrt "}, {"tt.clampf", " max min "},  {"tt.reduce", " add max min mul ld shfl "}};
  const auto* found = std::ranges::find(kOpcodes, operation.name, [](const auto& each) { return each.first; });
  if (found != std::end(kOpcodes)) return found->second;
  const bool is_library = operation.name == "tt.extern_elementwise" || operation.name.starts_with("math.");
  return is_library ? std::optional<std::string_view>("") : std::nullopt;
}

bool has_pairs(std::string_view opcode) { return opcode.find("x2", opcode.find('.')) != opcode.npos; }

uint32_t element_size(std::string_view element) {
  if (element.starts_with("!tt.ptr<") || element == "i64" || element == "f64") return 8;
  if (element == "i32" || element == "f32") return 4;
  if (element == "i16" || element == "f16" || element == "bf16") return 2;
  return element == "i8" || element == "i1" ? 1 : 0;
}

OperationStatements::OperationStatements(const IrModule& module, const PtxFlow& ptx) : module_(module), ptx_(ptx) {
  for (uint32_t index = 0; index < ptx.statements().size(); ++index)
    by_place_.emplace(ptx.statements()[index].place, index);
}

std::vector<uint32_t> OperationStatements::of(const IrOperation& operation) const {
  std::set<IrPlace> places{operation.place};
  for (const IrOperation::Region& region : operation.regions) {
    for (const IrOperation* inner : region) places.insert(inner->place);
  }
  std::vector<uint32_t> found;
  for (const IrPlace& place : places) {
    for (auto [at, end] = by_place_.equal_range(place); place.line != 0 && at != end; ++at) found.push_back(at->second);
  }
  std::ranges::sort(found);
  return found;
}

/// What its statements make and do not use themselves.
std::vector<PtxPart> OperationStatements::last_results(const IrOperation& operation) const {
  const std::optional<std::string_view> opcodes = opcodes_of(operation);
  const std::vector<uint32_t> own = of(operation);
  const uint32_t size = element_size(operation.results[0]->type.element);
  std::vector<PtxPart> found;
  for (const uint32_t index : opcodes ? own : std::vector<uint32_t>()) {
    const PtxFlow::Statement& statement = ptx_.statements()[index];
    const std::string_view opcode = statement.opcode, name = opcode.substr(0, opcode.find('.'));
    const bool is_packed = has_pairs(opcode);
    if (!is_on_floats(statement) || name == "mov" || name == "setp" || !makes_result(statement, *opcodes)) continue;
    if (is_butterfly(statement) || (name == "cvt" && !converts_to(opcode, operation.results[0]->type.element)))
      continue;
    // A last product may have been fused into a later sum, which leaves its factor looking like the result.
    const auto is_factor = [&](const PtxFlow::Statement& user) {
      const auto is_product_here = [&](const IrValue* operand) {
        return operand->owner && operand->owner->name == "arith.mulf" && operand->owner->place == operation.place;
      };
      const bool may_be_inner =
          opcodes->empty() || (name == "mul" && std::ranges::any_of(operation.operands, is_product_here));
      return may_be_inner && user.is("fma");
    };
    const auto is_no_result = [&](uint32_t user) {
      const PtxFlow::Statement& there = ptx_.statements()[user];
      // The last statements of a reduction lose their place if LLVM moves them to another block.
      const bool may_be_own = operation.name == "tt.reduce" &&
                              (is_butterfly(there) || (there.place.line == 0 && makes_result(there, *opcodes)));
      return (user > index && std::ranges::binary_search(own, user)) || is_factor(there) || may_be_own;
    };
    if (std::ranges::any_of(ptx_.users(index), is_no_result) || statement.results.size() != 1) continue;
    for (uint32_t byte = 0; byte < (is_packed ? 2 * size : 1); byte += std::max(size, 1U))
      found.push_back({index, 0, byte});
  }
  return found;
}

/// LLVM may move a later operation into the arms of a choice, which keeps its place: `where(c, a, 0) * 2` becomes
/// `where(c, a * 2, 0)`. That shows in arithmetic from elsewhere among the inputs.
bool OperationStatements::has_absorbed_user(const IrOperation& choice, const PtxPart& result) const {
  std::set<IrPlace> places;
  for (const IrValue* operand : choice.operands) {
    // Equal constants are merged, and keep any one of their places.
    if (const IrOperation* maker = maker_of(operand); maker != nullptr && maker->name != "arith.constant")
      places.insert(maker->place);
  }
  const PtxFlow::Statement& statement = ptx_.statements()[result.statement];
  for (size_t arm = 0; arm < std::min<size_t>(statement.inputs.size(), 2); ++arm) {
    for (const PtxPart& source : ptx_.definitions(result.statement, statement.inputs[arm])) {
      const PtxFlow::Statement& maker = ptx_.statements()[source.statement];
      if (!maker.is("mov") && !maker.is("ld") && !places.contains(maker.place)) return true;
    }
  }
  return false;
}

/// The other side of that: the later operation's statement is then only one arm of its value.
bool OperationStatements::is_absorbed(const PtxPart& result) const {
  const PtxFlow::Statement& own = ptx_.statements()[result.statement];
  return std::ranges::any_of(ptx_.users(result.statement), [&](uint32_t index) {
    const PtxFlow::Statement& user = ptx_.statements()[index];
    return user.is("selp") && user.block == own.block && index > result.statement && user.place != own.place &&
           user.place.line <= own.place.line;
  });
}

/// LLVM turns `-a * b + c` into `c - a * b`, and moves a sign past conversions in the same way.
bool OperationStatements::has_lost_sign(const IrOperation& operation, const PtxPart& result) const {
  if (!has_negated_factor(operation, 0)) return false;
  bool negates = false;
  ptx_.trace(result, [&](const PtxPart& part) {
    const PtxFlow::Statement& statement = ptx_.statements()[part.statement];
    negates = negates || statement.is("neg");
    return statement.is("mov") || statement.is("cvt") || statement.is("mul") || statement.is("div");
  });
  return !negates;
}

/// Whether a reduction goes across lanes, and a statement has combined only what its own lane had.
bool OperationStatements::is_partial(const IrOperation& reduction, const PtxPart& result) const {
  const auto shuffles = [&](uint32_t index) { return is_butterfly(ptx_.statements()[index]); };
  const PtxFlow::Statement& statement = ptx_.statements()[result.statement];
  if (statement.is("ld") || statement.is("shfl") || std::ranges::none_of(of(reduction), shuffles)) return false;
  bool has_shuffle = false;
  ptx_.trace(result, [&](const PtxPart& part) {
    has_shuffle = has_shuffle || shuffles(part.statement);
    return part.statement == result.statement || ptx_.statements()[part.statement].is("mov");
  });
  return !has_shuffle;
}

/// A statement that LLVM has moved loses its place, and so seems to have that of the one before it. This tells whether
/// a place has more statements of an operation's kind than its operations can have made.
bool OperationStatements::has_strays(const IrOperation& operation, size_t registers) const {
  const std::string_view opcodes = opcodes_of(operation).value_or("");
  if (opcodes.empty() || operation.name == "tt.reduce" || operation.name == "tt.clampf") return false;
  const auto operations = std::ranges::count_if(module_.operations(), [&](const IrOperation& other) {
    const std::string_view own = opcodes_of(other).value_or("");
    return other.place == operation.place && (own == opcodes || (own.ends_with(" fma ") && opcodes.ends_with(" fma ")));
  });
  const auto statements = std::ranges::count_if(of(operation), [&](uint32_t index) {
    return is_on_floats(ptx_.statements()[index]) && makes_result(ptx_.statements()[index], opcodes);
  });
  return static_cast<size_t>(statements) > static_cast<size_t>(operations) * registers;
}

/// LLVM may work out what follows a loop before it, for when the loop makes no trip.
bool OperationStatements::precedes_earlier_loop(const IrOperation& operation, const PtxPart& result) const {
  if (operation.parent == nullptr) return false;
  for (const IrOperation::Region& region : operation.parent->regions) {
    const auto own = std::ranges::find(region, &operation);
    for (auto loop = region.begin(); own != region.end() && loop != own; ++loop) {
      if ((*loop)->name != "scf.for") continue;
      for (auto [at, end] = by_place_.equal_range((*loop)->place); at != end; ++at) {
        if (at->second > result.statement && ptx_.statements()[at->second].is("bra")) return true;
      }
    }
  }
  return false;
}

std::vector<PtxPart> OperationStatements::results_of(const IrOperation& operation, size_t registers) const {
  const std::vector<PtxPart> results = last_results(operation);
  const auto is_other_value = [&](const PtxPart& result) {
    return (operation.name == "arith.select" && has_absorbed_user(operation, result)) ||
           (operation.name == "tt.reduce" && is_partial(operation, result)) || is_absorbed(result) ||
           has_lost_sign(operation, result) || precedes_earlier_loop(operation, result);
  };
  return has_strays(operation, registers) || std::ranges::any_of(results, is_other_value) ? std::vector<PtxPart>()
                                                                                          : results;
}

}  // namespace warpstop::symbols::inference
