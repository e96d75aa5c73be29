#include "instrumentation/sass/floats.h"

#include <algorithm>

#include "instrumentation/sass/decode.h"
#include "instrumentation/sass/effects.h"
#include "instrumentation/sass/encoding.h"

namespace warpstop::sass {
namespace {

enum FloatOpcode : uint16_t {
  kSingleProduct = 0x020,
  kSingleSum = 0x021,
  kSingleFused = 0x023,
  kDoubleProduct = 0x028,
  kDoubleSum = 0x029,
  kDoubleFused = 0x02b,
  kDivisionCheck = 0x102,
  kApproximation = 0x108,
  kWideConversion = 0x110,
};

/// An instruction has a source A; one in its low word, of any kind; and a register in its high word.
class FloatDecoder {
 public:
  FloatDecoder(const Architecture& architecture, Instruction instruction)
      : architecture_(architecture), instruction_(instruction) {}

  std::optional<FloatOperation> decode() const {
    if (has_bindless_constant()) return std::nullopt;
    switch (instruction_.get(field::kOperation)) {
      case kSingleSum: return rounded({Function::kAdd, Format::kFloat, {a(), low()}});
      case kSingleProduct: return rounded({Function::kMultiply, Format::kFloat, {a(), low()}, scale()});
      case kSingleFused: return rounded({Function::kMultiplyAdd, Format::kFloat, {a(), b(), c()}});
      case kDoubleSum: return rounded({Function::kAdd, Format::kDouble, {a(), c()}});
      case kDoubleProduct: return rounded({Function::kMultiply, Format::kDouble, {a(), low()}});
      case kDoubleFused: return rounded({Function::kMultiplyAdd, Format::kDouble, {a(), b(), c()}});
      case kDivisionCheck: return FloatOperation{Function::kDivide, Format::kFloat, {a(), low()}};
      case kApproximation: return approximation();
      case kWideConversion: return narrowing();
      default: return std::nullopt;
    }
  }

  bool has_bindless_constant() const {
    return (form() == kConstantC || form() == kConstantB) && instruction_.get(field::kUniformForm) != 0;
  }

 private:
  using Function = FloatOperation::Function;
  using Format = FloatOperation::Format;
  using File = FloatOperand::File;
  enum Form : uint8_t { kRegisters = 1, kImmediateC, kConstantC, kImmediateB, kConstantB, kUniformB, kUniformC };

  uint32_t bits(unsigned low, unsigned width = 1) const { return instruction_.get({low, width}); }
  uint32_t get(Field at) const { return instruction_.get(at); }
  uint32_t form() const { return get(field::kForm); }
  int scale() const { return static_cast<int>(bits(84, 3)) - 4; }

  FloatOperand with_signs(FloatOperand operand, unsigned negated, unsigned absolute) const {
    operand.negated = bits(negated) != 0;
    operand.absolute = bits(absolute) != 0;
    return operand;
  }

  FloatOperand a() const { return with_signs({File::kRegister, get(field::kSourceA)}, 72, 73); }
  FloatOperand high() const { return with_signs({File::kRegister, get(field::kSourceC)}, 75, 74); }
  FloatOperand low() const {
    switch (form()) {
      case kRegisters: return with_signs({File::kRegister, get(field::kSourceB)}, 63, 62);
      case kImmediateB:
      case kImmediateC: return {File::kImmediate, get(field::kImmediate)};
      case kConstantB:
      case kConstantC:
        return with_signs({File::kConstant, get(field::kConstantOffset) & ~3U, get(field::kConstantBank)}, 63, 62);
      default: return with_signs({File::kUniform, get(field::kSourceB) & architecture_.zero_uniform_register}, 63, 62);
    }
  }

  bool c_is_low() const { return form() == kImmediateC || form() == kConstantC || form() == kUniformC; }
  FloatOperand b() const { return c_is_low() ? high() : low(); }
  FloatOperand c() const { return c_is_low() ? low() : high(); }

  std::optional<FloatOperation> rounded(FloatOperation operation) const {
    if (operation.format == Format::kFloat && bits(77) != 0) return std::nullopt;  // .SAT
    operation.rounds_to_nearest = bits(78, 2) == 0;
    return operation;
  }

  std::optional<FloatOperation> approximation() const {
    constexpr Function kFunctions[] = {Function::kCosine,     Function::kSine,           Function::kExp2,
                                       Function::kLog2,       Function::kReciprocal,     Function::kReciprocalRoot,
                                       Function::kReciprocal, Function::kReciprocalRoot, Function::kRoot};
    const uint32_t code = bits(74, 4);
    if (bits(72, 2) != 0 || code >= std::size(kFunctions)) return std::nullopt;
    return FloatOperation{kFunctions[code], code == 6 || code == 7 ? Format::kHighWord : Format::kFloat, {low()}};
  }

  std::optional<FloatOperation> narrowing() const {
    constexpr uint32_t kSingle = 2, kDouble = 3;
    if (bits(75, 3) != kSingle || bits(84, 2) != kDouble) return std::nullopt;
    return rounded({Function::kNarrow, Format::kDouble, {low()}});
  }

  const Architecture& architecture_;
  const Instruction instruction_;
};

}  // namespace

std::optional<FloatOperation> float_operation(const Architecture& architecture, Instruction instruction) {
  return FloatDecoder(architecture, instruction).decode();
}

std::optional<std::string_view> unknown_float_operation(const Architecture& architecture, Instruction instruction) {
  constexpr std::string_view kHalves = "operations on 16-bit floats", kOthers = "float operations of an unknown form";
  switch (instruction.get(field::kOperation)) {
    case 0x035:  // from sm_100 on, an integer sum
      if (architecture.sm >= 100) return std::nullopt;
      [[fallthrough]];
    case 0x030:
    case 0x031:
    case 0x032:  // with no source A these are moves and widenings
      return instruction.get(field::kSourceA) == RZ.number ? std::nullopt : std::optional(kHalves);
    case 0x03e: return kHalves;
    case kApproximation: return instruction.get({72, 2}) != 0 ? std::optional(kHalves) : std::nullopt;
    case 0x03c:
    case 0x03f:
    case 0x07a:
    case 0x1f0:
    case 0x1f3: return "tensor-core products";
    case 0x049:
    case 0x04a:
    case 0x04b:  // on pairs of floats
    case 0x054:
    case 0x055:
    case 0x056:  // in the uniform datapath
      return architecture.sm >= 100 ? std::optional(kOthers) : std::nullopt;
    case kSingleSum:
    case kSingleProduct:
    case kSingleFused:
    case kDoubleSum:
    case kDoubleProduct:
    case kDoubleFused:
      return FloatDecoder(architecture, instruction).has_bindless_constant() ? std::optional(kOthers) : std::nullopt;
    default: return std::nullopt;
  }
}

std::optional<Reg> logarithm_argument(Instruction instruction) {
  constexpr uint32_t kMinusTwoThirds = 0 - 0x3f2aaaabU;
  const unsigned opcode = opcode_of(instruction) - op::kImmediateForm;
  const bool adds = opcode == op::kIadd3 || opcode == op::kViadd || opcode == op::kIadd;
  if (!adds || immediate_of(instruction) != kMinusTwoThirds) return std::nullopt;
  return Reg{static_cast<uint8_t>(instruction.get(field::kSourceA))};
}

bool begins_integer_division(std::span<const Instruction> code) {
  constexpr unsigned kFromInteger = 0x106, kFromWideInteger = 0x112, kRoundUp = 2;
  constexpr size_t kLookBack = 64;
  const uint64_t divisor = code.back().get(field::kSourceB);
  const auto converts = [&](Instruction instruction) {
    const uint64_t operation = instruction.get(field::kOperation);
    return (operation == kFromInteger || operation == kFromWideInteger) && instruction.get({78, 2}) == kRoundUp &&
           instruction.get(field::kDestination) == divisor;
  };
  for (size_t back = 2; back <= std::min(kLookBack, code.size()); ++back) {
    const Instruction instruction = code[code.size() - back];
    if (converts(instruction)) return true;
    if (destination_of(instruction) == Reg{static_cast<uint8_t>(divisor)}) break;
  }
  return false;
}

bool is_trap(Instruction instruction) { return opcode_of(instruction) == op::kBpt; }

bool ends_stack_check(std::span<const Instruction> code) {
  constexpr unsigned kStackLimit = 0x37;
  return std::ranges::any_of(code.last(std::min<size_t>(code.size(), 4)), [](Instruction instruction) {
    return opcode_of(instruction) == op::kS2r && instruction.get(field::kSpecial) == kStackLimit;
  });
}

}  // namespace warpstop::sass
