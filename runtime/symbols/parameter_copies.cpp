#include "runtime/symbols/parameter_copies.h"

#include <algorithm>
#include <set>

#include "instrumentation/sass/decode.h"

namespace warpstop::symbols {
namespace {

/// The instructions that may have run before one, and may have read a part of constant bank 0.
std::vector<uint32_t> earlier_readers(SourceMap& map, CodeAddress address, uint32_t begin, uint32_t end) {
  const sass::Architecture& architecture = sass::architecture(map.cubin().sm());
  const std::span<const sass::Instruction> code = map.flow(address.section).code();
  const Flow& flow = map.flow(address.section);
  std::vector<bool> earlier = flow.may_precede(address.offset / kInstructionSize);
  // Optimized callees follow the kernel in its section, and may read its parameters themselves.
  bool has_called = flow.behaviour(address.offset / kInstructionSize).is_call;
  for (uint32_t number = 0; number < code.size(); ++number) {
    has_called |= earlier[number] && flow.behaviour(number).is_call;
    if (has_called && map.function_start({address.section, number * kInstructionSize}).offset != 0)
      earlier[number] = true;
  }
  std::vector<uint32_t> readers;
  for (uint32_t number = 0; number < code.size(); ++number) {
    if (!earlier[number] || !sass::may_read_bank(architecture, code[number], 0)) continue;
    const std::optional<sass::Constant> read = sass::constant_read(architecture, code.first(number + 1));
    if (!read || (read->offset < end && begin < read->offset + sass::constant_size(code[number])))
      readers.push_back(number);
  }
  return readers;
}

/// What `ld.param.s16 %r1, [kernel_param_2+4]` copies, without its pieces. None for any other statement.
std::optional<ParameterCopy> loaded_part(const PtxStatement& load, const cubin::Kernel& kernel) {
  constexpr std::string_view kMark = "_param_";
  if (!load.opcode.starts_with("ld.param") || load.results.size() != 1 || load.inputs.size() != 1) return std::nullopt;
  const std::string_view name = load.inputs[0], type = load.opcode.substr(load.opcode.rfind('.') + 1);
  const size_t mark = name.rfind(kMark), plus = name.find('+');
  if (mark == name.npos || type.empty()) return std::nullopt;
  const uint32_t ordinal = leading_number(name.substr(mark + kMark.size()));
  if (ordinal >= kernel.parameters.size()) return std::nullopt;
  const uint32_t within = plus == name.npos ? 0 : leading_number(name.substr(plus + 1));
  const uint32_t size = leading_number(type.substr(1)) / 8;
  return ParameterCopy{kernel.parameters[ordinal].offset + within, size, type[0] == 's'};
}

/// Whether a prologue passes a register's value on: to the stack, to another register, or through a conversion.
bool prologue_uses(const PtxListing::Code& ptx, uint32_t body, std::string_view name) {
  return std::any_of(ptx.lines.begin(), ptx.lines.begin() + body,
                     [&](uint32_t line) { return std::ranges::count(ptx.statement(line).inputs, name) != 0; });
}

}  // namespace

std::optional<std::vector<ParameterCopy>> find_parameter_copies(SourceMap& map, const RegisterMap& registers,
                                                                CodeAddress address, uint32_t offset, uint32_t size) {
  const cubin::Symbol* function = map.cubin().function_at(address);
  if (function == nullptr || !function->is_kernel()) return std::nullopt;
  const cubin::Kernel kernel = map.cubin().kernel(function->name);
  const uint32_t begin = kernel.parameter_base + offset;
  const std::vector<uint32_t> readers = earlier_readers(map, address, begin, begin + size);
  std::vector<ParameterCopy> copies;
  if (readers.empty()) return copies;
  const CodeAddress body = map.body_start(address);
  if (map.is_optimized(address.section) || address < body) return std::nullopt;

  const PtxListing::Code& ptx = map.ptx().code(address.section);
  std::set<uint32_t> lines;
  for (const uint32_t reader : readers) lines.insert(ptx.lines[reader]);
  for (const uint32_t line : lines) {
    const PtxStatement load = ptx.statement(line);
    std::optional<ParameterCopy> copy = loaded_part(load, kernel);
    if (!copy || copy->size == 0 || copy->size > 8) return std::nullopt;
    if (copy->offset >= offset + size || offset >= copy->offset + copy->size) continue;
    if (prologue_uses(ptx, body.offset / kInstructionSize, load.results[0])) return std::nullopt;
    // A register may be wider than what is loaded into it. One that is in no place is no longer needed.
    for (const uint64_t width : {8, 4, 2}) {
      const std::vector<std::vector<Piece>> places = registers.find_all(address, load.results[0], width);
      for (const std::vector<Piece>& pieces : places) copies.emplace_back(*copy).pieces = pieces;
      if (!places.empty()) break;
    }
  }
  return copies;
}

}  // namespace warpstop::symbols
