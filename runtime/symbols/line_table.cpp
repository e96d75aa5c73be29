#include "runtime/symbols/line_table.h"

#include <dwarf.h>

#include <algorithm>

#include "runtime/symbols/paths.h"
#include "runtime/symbols/relocate.h"
#include "support/error.h"

namespace warpstop::symbols {

/// Runs the line programs of a cubin: there is one for each source file that was linked into it.
class LineTable::Reader {
 public:
  Reader(const cubin::Cubin& cubin, LineTable& table) : cubin_(cubin), table_(table) {
    if (const auto strings = cubin.find_section(".debug_str")) strings_ = cubin.sections()[*strings].data;
  }

  void read_unit(ByteView unit, uint64_t offset) {
    ByteReader program(unit, kWhat);
    const auto version = program.read<uint16_t>();
    if (version < 2 || version > 3) throw Error("line tables of DWARF version {} are not supported", version);
    numbered_files_ = &table_.files_of_table_[offset];
    read_header(ByteReader(program.take(program.read<uint32_t>()), kWhat));
    state_ = {};
    rows_.clear();
    while (!program.at_end()) execute(program);
  }

 private:
  static constexpr const char* kWhat = "line table";
  static constexpr uint8_t kInlinedCall = 0x90, kSetFunctionName = 0x91;

  struct State {
    uint64_t address = 0, file = 1, line = 1, caller = 0;
    std::string_view inlined;
  };

  void read_header(ByteReader header) {
    address_step_ = header.read<uint8_t>();
    header.take(1);                      // default_is_stmt: every row is a statement
    line_base_ = header.read<int8_t>();  // NOLINT(bugprone-signed-char-misuse): it is a signed number
    line_range_ = header.read<uint8_t>();
    first_special_ = header.read<uint8_t>();
    if (line_range_ == 0 || first_special_ == 0) throw Error("malformed line table: its header allows no rows");
    operand_counts_ = header.take(first_special_ - 1);

    std::vector<std::string_view> directories{""};
    for (std::string_view name; !(name = header.string()).empty();) directories.push_back(name);
    for (std::string_view name; !(name = header.string()).empty();) {
      const uint64_t directory = header.uleb();
      if (directory >= directories.size()) throw Error("malformed line table: there is no directory {}", directory);
      SourceFile file{recorded_path(directories[directory], name)};
      file.modified = static_cast<int64_t>(header.uleb());
      file.size = header.uleb();
      add_file(std::move(file));
    }
    // The device linker leaves this at 0 for sm_90, though it puts each table's names after those of the one before.
    names_base_ = header.remaining() >= 4 ? header.read<uint32_t>() : 0;
    if (names_base_ == 0) names_base_ = names_end_;
  }

  void add_file(SourceFile file) {
    const auto [known, is_new] = index_by_path_.emplace(file.path, table_.files_.size());
    if (is_new) table_.files_.push_back(std::move(file));
    numbered_files_->push_back(known->second);
  }

  void execute(ByteReader& program) {
    const auto opcode = program.read<uint8_t>();
    if (opcode >= first_special_) {
      advance((opcode - first_special_) / line_range_);
      state_.line += line_base_ + (opcode - first_special_) % line_range_;
      return add_row();
    }
    switch (opcode) {
      case 0: return execute_extended(ByteReader(program.take(program.uleb()), kWhat));
      case DW_LNS_copy: return add_row();
      case DW_LNS_advance_pc: return advance(program.uleb());
      case DW_LNS_const_add_pc: return advance((255 - first_special_) / line_range_);
      case DW_LNS_fixed_advance_pc: state_.address += program.read<uint16_t>(); break;
      case DW_LNS_advance_line: state_.line += program.sleb(); break;
      case DW_LNS_set_file: state_.file = program.uleb(); break;
      default:
        for (auto left = std::to_integer<int>(operand_counts_[opcode - 1]); left > 0; --left) program.uleb();
    }
  }

  void execute_extended(ByteReader operation) {
    switch (operation.read<uint8_t>()) {
      case DW_LNE_end_sequence: return end_sequence();
      case DW_LNE_set_address: state_.address = operation.read<uint64_t>(); break;
      case kInlinedCall:
        state_.caller = operation.uleb();
        state_.inlined = state_.caller == 0 ? "" : function_name(operation.uleb());
        break;
      case kSetFunctionName: state_.inlined = function_name(operation.uleb()); break;
      default: break;
    }
  }

  void advance(uint64_t steps) { state_.address += steps * address_step_; }

  std::string_view function_name(uint64_t offset) {
    const uint64_t at = names_base_ + offset;
    if (at >= strings_.size() || (at > 0 && strings_[at - 1] != std::byte{0})) return {};
    const std::string_view name = ByteReader(strings_, "debug string").seek(at).string();
    names_end_ = std::max(names_end_, at + name.size() + 1);
    return name;
  }

  void add_row() {
    const auto offset = static_cast<uint32_t>(state_.address);
    // A table of PTX lines lists no files unless it was compiled for device linking.
    if (state_.file == 0 && numbered_files_->empty()) add_file({".nv_debug_ptx_txt"});
    const uint64_t file = std::max<uint64_t>(state_.file, 1) - 1;
    if (file >= numbered_files_->size()) throw Error("malformed line table: there is no file {}", state_.file);
    if (state_.caller > rows_.size()) throw Error("malformed line table: a call is inlined at a later row");
    if (!rows_.empty() && offset < rows_.back().offset) throw Error("malformed line table: its addresses go backwards");
    rows_.push_back({offset, (*numbered_files_)[file], static_cast<uint32_t>(state_.line),
                     static_cast<uint32_t>(state_.caller), state_.inlined});
  }

  void end_sequence() {
    const std::optional<cubin::CodeAddress> end = from_debug_address(cubin_, state_.address);
    if (end && !rows_.empty()) table_.sequences_.emplace(end->section, Sequence{std::move(rows_), end->offset});
    rows_.clear();
    state_ = {};
  }

  const cubin::Cubin& cubin_;
  LineTable& table_;
  std::map<std::string, uint32_t> index_by_path_;
  ByteView strings_;
  uint64_t names_base_ = 0, names_end_ = 0;

  int address_step_ = 1, line_base_ = 0, line_range_ = 1, first_special_ = 1;
  ByteView operand_counts_;
  std::vector<uint32_t>* numbered_files_ = nullptr;

  State state_;
  std::vector<Row> rows_;
};

LineTable::LineTable(const cubin::Cubin& cubin, std::string_view section_name) {
  const Bytes section = relocated_section(cubin, section_name);
  Reader reader(cubin, *this);
  for (ByteReader units(section, "line table"); !units.at_end();) {
    const uint64_t offset = units.position();
    reader.read_unit(units.take(units.read<uint32_t>()), offset);
  }
}

std::optional<uint32_t> LineTable::file_index(uint64_t table, uint64_t number) const {
  const auto found = files_of_table_.find(table);
  if (found == files_of_table_.end() || number - 1 >= found->second.size()) return std::nullopt;
  return found->second[number - 1];
}

}  // namespace warpstop::symbols
