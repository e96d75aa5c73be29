#include "runtime/symbols/call_frames.h"

#include <dwarf.h>

#include "runtime/symbols/register_map.h"
#include "runtime/symbols/relocate.h"
#include "support/error.h"

namespace warpstop::symbols {
namespace {

using Rule = CallFrameRules::Rule;

constexpr const char* kFrameTable = "call frame table";

/// Runs the instructions of a common entry and then those of one function, up to an offset in it.
class RuleMachine {
 public:
  CallFrameRules run(ByteView common, ByteView instructions, uint64_t offset) {
    ByteReader header(common, kFrameTable);
    const auto version = header.read<uint8_t>();
    if (version != 3 || !header.string().empty())
      throw Error("call frame tables of version {} are not supported", version);
    code_step_ = header.uleb();
    data_step_ = header.sleb();
    return_column_ = header.uleb();
    rules_.return_register = general_register(return_column_);
    while (!header.at_end()) execute(header);

    initial_ = rules_;
    for (ByteReader program(instructions, kFrameTable); !program.at_end() && location_ <= offset;) execute(program);
    return rules_;
  }

 private:
  /// Optimized code has a column of its own for the return address, which an expression ties to a register.
  static constexpr uint32_t kRegisterCount = 256;

  static std::optional<uint32_t> general_register(uint64_t column) {
    const std::optional<Piece> piece = decode_machine_register(column);
    const bool general = piece && piece->kind == Piece::Kind::kRegister && piece->number < kRegisterCount;
    return general ? std::optional(piece->number) : std::nullopt;
  }

  static uint32_t required_register(uint64_t column) {
    const std::optional<uint32_t> number = general_register(column);
    if (!number) throw Error("malformed call frame table: {:#x} is not a register", column);
    return *number;
  }

  void set(uint64_t column, Rule rule) {
    if (const std::optional<uint32_t> number = general_register(column)) rules_.registers[*number] = rule;
  }

  void restore(uint64_t column) {
    if (column == return_column_) rules_.return_register = initial_.return_register;
    if (const std::optional<uint32_t> number = general_register(column)) set(column, initial_.registers[*number]);
  }

  /// The only expressions are `DW_OP_bregx`, alone or added to the address of the section.
  static Rule read_expression(ByteReader& program) {
    ByteReader expression(program.take(program.uleb()), kFrameTable);
    auto operation = expression.read<uint8_t>();
    if (operation == DW_OP_addr) operation = expression.seek(1 + sizeof(uint64_t)).read<uint8_t>();
    if (operation != DW_OP_bregx) throw Error("call frame expression {:#x} is not supported", operation);
    const uint32_t number = required_register(expression.uleb());
    const auto offset = static_cast<int32_t>(expression.sleb());
    // Nothing is kept below the stack pointer: a negative offset is from R1 as the caller had it.
    return {number == 1 && offset < 0 ? Rule::Kind::kAtCfa : Rule::Kind::kAtRegister, number, offset};
  }

  void execute(ByteReader& program) {
    const auto opcode = program.read<uint8_t>();
    switch (opcode) {
      case DW_CFA_nop: break;
      case DW_CFA_advance_loc1: location_ += code_step_ * program.read<uint8_t>(); break;
      case DW_CFA_advance_loc2: location_ += code_step_ * program.read<uint16_t>(); break;
      case DW_CFA_advance_loc4: advance(program.read<uint32_t>()); break;
      case DW_CFA_def_cfa: rules_.cfa_register = required_register(program.uleb()); [[fallthrough]];
      case DW_CFA_def_cfa_offset: rules_.cfa_offset = static_cast<int32_t>(program.uleb()); break;
      case DW_CFA_def_cfa_register: rules_.cfa_register = required_register(program.uleb()); break;
      default: execute_for_column(opcode, program.uleb(), program);
    }
  }

  /// Offsets are 32 bits wide, so a step backwards is written as one that wraps around.
  void advance(uint32_t steps) { location_ = static_cast<uint32_t>(location_ + code_step_ * steps); }

  void execute_for_column(uint8_t opcode, uint64_t column, ByteReader& program) {
    switch (opcode) {
      case DW_CFA_undefined: return set(column, {Rule::Kind::kUndefined});
      case DW_CFA_same_value: return set(column, {Rule::Kind::kSame});
      case DW_CFA_restore_extended: return restore(column);
      case DW_CFA_expression: return set(column, read_expression(program));
      case DW_CFA_offset_extended:
        return set(column, {Rule::Kind::kAtCfa, 0, static_cast<int32_t>(program.uleb() * data_step_)});
      case DW_CFA_register: {
        const std::optional<uint32_t> home = general_register(program.uleb());
        return set(column, home ? Rule{Rule::Kind::kInRegister, *home} : Rule{});
      }
      case DW_CFA_val_expression: {
        const Rule rule = read_expression(program);
        if (column == return_column_) rules_.return_register = rule.number;
        return set(column, {});
      }
      default: throw Error("call frame instruction {:#x} is not supported", opcode);
    }
  }

  CallFrameRules rules_, initial_;
  uint64_t code_step_ = 1, return_column_ = 0, location_ = 0;
  int64_t data_step_ = 1;
};

}  // namespace

CallFrameTable::CallFrameTable(const cubin::Cubin& cubin) : section_(relocated_section(cubin, ".debug_frame")) {
  // A function's common entry is the one just before it. Its pointer to that is wrong after device linking.
  ByteView common;
  for (ByteReader reader(section_, kFrameTable); !reader.at_end();) {
    if (reader.read<uint32_t>() != UINT32_MAX) throw Error("call frame tables in 32-bit DWARF are not supported");
    ByteReader entry(reader.take(reader.read<uint64_t>()), kFrameTable);
    if (entry.read<uint64_t>() == UINT64_MAX) {
      common = entry.take(entry.remaining());
      continue;
    }
    const std::optional<cubin::CodeAddress> start = from_debug_address(cubin, entry.read<uint64_t>());
    const auto size = entry.read<uint64_t>();
    if (start) entries_.emplace(*start, Entry{size, common, entry.take(entry.remaining())});
  }
}

const CallFrameRules* CallFrameTable::rules_at(cubin::CodeAddress address) const {
  if (const auto known = known_.find(address); known != known_.end()) return &known->second;
  auto after = entries_.upper_bound(address);
  if (after == entries_.begin()) return nullptr;
  const auto& [start, entry] = *--after;
  const uint32_t offset = address.offset - start.offset;
  if (start.section != address.section || offset >= entry.size) return nullptr;
  return &known_.emplace(address, RuleMachine().run(entry.common, entry.instructions, offset)).first->second;
}

}  // namespace warpstop::symbols
