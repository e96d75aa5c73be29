#include <bit>
#include <cmath>

#include "runtime/debugger/catching/check.h"
#include "runtime/expression/thread_view.h"

namespace warpstop::debugger {
namespace {

using Function = sass::FloatOperation::Function;

/// The operation as C would write it, and its exact result or one as far out of range.
std::pair<std::string, long double> worked_out(Function function, const std::vector<std::string>& names,
                                               const std::vector<long double>& values) {
  const long double x = values[0];
  const auto call = [&](const char* name) { return fmt::format("{}({})", name, names[0]); };
  switch (function) {
    case Function::kAdd: return {names[0] + " + " + names[1], x + values[1]};
    case Function::kMultiply: return {names[0] + " * " + names[1], x * values[1]};
    case Function::kMultiplyAdd: return {names[0] + " * " + names[1] + " + " + names[2], x * values[1] + values[2]};
    case Function::kDivide: return {names[0] + " / " + names[1], x / values[1]};
    case Function::kReciprocal: return {"1 / " + names[0], 1 / x};
    case Function::kReciprocalRoot: return {call("rsqrt"), 1 / std::sqrt(x)};
    case Function::kRoot: return {call("sqrt"), std::sqrt(x)};
    case Function::kLog2: return {call("log2"), std::log2(x)};
    case Function::kLog: return {call("log"), std::log(x)};
    case Function::kExp2: return {call("exp2"), std::exp2(x)};
    case Function::kExp: return {call("exp"), std::exp(x)};
    case Function::kSine: return {call("sin"), std::sin(x)};
    case Function::kCosine: return {call("cos"), std::cos(x)};
    default: return {call("float"), x};
  }
}

class NanCheck : public Check {
 public:
  NanCheck(Target& target, bool infinities) {
    auto found = rewrite::find_float_operations(target.code(), infinities);
    operations_ = std::move(found.sites);
    unchecked = std::move(found.unchecked);
    for (rewrite::FloatSite& site : operations_) sites.push_back({site.offset, std::move(site.fails)});
  }

  Finding describe(size_t site, ThreadId thread, expression::Spaces& spaces) override {
    using Format = sass::FloatOperation::Format;
    const sass::FloatOperation& operation = operations_[site].operation;
    const symbols::FrameRegisters registers;
    Finding finding{{api::CatchKind::kNan}};
    std::vector<std::string>& operands = finding.operands.emplace();
    std::vector<long double> values;
    for (const rewrite::Condition& operand : operations_[site].operands) {
      const uint64_t bits = expression::ThreadView{spaces, thread, registers}.compute(operand);
      const auto narrow = std::bit_cast<float>(static_cast<uint32_t>(bits));
      const auto wide = std::bit_cast<double>(bits);
      values.push_back(operation.format == Format::kFloat ? narrow : wide);
      operands.push_back(operation.format == Format::kFloat    ? fmt::format("{}", narrow)
                         : operation.format == Format::kDouble ? fmt::format("{}", wide)
                                                               : fmt::format("{:.6g}", wide));
    }
    const auto [formula, result] = worked_out(operation.function, operands, values);
    finding.result = std::isnan(result) ? "nan" : result < 0 ? "-inf" : "inf";
    const bool of_doubles = operation.format != Format::kFloat && operation.function != Function::kNarrow;
    finding.message =
        fmt::format("{} arithmetic gives {}: {}.", of_doubles ? "Double" : "Float", *finding.result, formula);
    return finding;
  }

 private:
  std::vector<rewrite::FloatSite> operations_;
};

}  // namespace

std::unique_ptr<Check> make_nan_check(Target& target, bool infinities) {
  return std::make_unique<NanCheck>(target, infinities);
}

}  // namespace warpstop::debugger
