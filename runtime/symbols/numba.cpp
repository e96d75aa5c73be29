#include "runtime/symbols/numba.h"

#include <dwarf.h>

#include <algorithm>
#include <set>

#include "support/error.h"

namespace warpstop::symbols {
namespace {

/// The bits of a PTX operand, if it is a constant or a copy of one.
std::optional<uint64_t> ptx_constant(PtxListing& ptx, uint32_t section, std::string_view operand) {
  if (operand.starts_with('%')) {
    const PtxStatement origin = ptx.origin(section, operand);
    if (origin.is("selp") && origin.inputs.size() == 3) {
      const PtxStatement choice = ptx.origin(section, origin.inputs[2]);
      if (!choice.is("mov") || choice.inputs != std::vector<std::string_view>{"0"}) return std::nullopt;
      operand = origin.inputs[1];
    } else if (origin.is("mov") && origin.inputs.size() == 1) {
      operand = origin.inputs[0];
    }
  }
  if (operand.starts_with("0d") || operand.starts_with("0f")) return leading_number(operand.substr(2), 16);
  if (operand.empty() || operand.find_first_not_of("0123456789") != operand.npos) return std::nullopt;
  return leading_number(operand);
}

struct SlotStore {
  uint32_t instruction = 0;
  uint64_t begin = 0, end = 0;  ///< in the variable
  std::optional<uint64_t> constant;
};

/// The stores of one assignment, or of one filling with zeros.
struct SlotWrite {
  std::vector<SlotStore> stores;

  bool overlaps(const SlotStore& other) const {
    return std::ranges::any_of(
        stores, [&](const SlotStore& store) { return store.begin < other.end && other.begin < store.end; });
  }
  bool is_zero() const {
    return std::ranges::all_of(stores, [](const SlotStore& store) { return store.constant == 0; });
  }
  /// An assignment to a variant stores the tag's byte and then the value. Zeros are stored from the end backwards.
  std::optional<uint64_t> tag() const {
    return stores.size() > 1 && stores[0].end == 1 ? stores[0].constant : std::nullopt;
  }
};

/// A variable's place in its function's local memory, and the code that writes it.
class Slot {
 public:
  Slot(SourceMap& map, uint32_t section, const Die& die, uint64_t size)
      : map_(map), section_(section), flow_(map.flow(section)), size_(size) {
    for (const Dwarf_Op& operation : die.expression(DW_AT_location))
      offset_ += operation.atom == DW_OP_plus_uconst ? operation.number : 0;
    bool goes_on = false;
    for (uint32_t number = 0; number < flow_.size(); ++number) {
      goes_on = goes_on && !flow_.starts_block(number);
      const std::optional<SlotStore> store = store_at(number);
      if (!store) continue;
      if (!goes_on || writes_.back().overlaps(*store) ||
          line_at(writes_.back().stores[0].instruction) != line_at(number))
        writes_.emplace_back();
      writes_.back().stores.push_back(*store);
      write_of_[number] = writes_.size() - 1;
      goes_on = true;
    }
  }

  const std::vector<SlotWrite>& writes() const { return writes_; }

  /// The last write on each path to an instruction. Null stands for a path that has none, or is in the middle of one.
  std::set<const SlotWrite*> latest_before(uint32_t instruction) const {
    std::set<const SlotWrite*> latest;
    std::vector<bool> seen(flow_.size());
    for (std::vector<uint32_t> pending{instruction}; !pending.empty();) {
      const uint32_t number = pending.back();
      pending.pop_back();
      if (flow_.predecessors(number).empty() && flow_.is_reachable(number)) latest.insert(nullptr);
      for (const uint32_t before : flow_.predecessors(number)) {
        if (const auto found = write_of_.find(before); found != write_of_.end()) {
          const SlotWrite& write = writes_[found->second];
          latest.insert(write.stores.back().instruction == before ? &write : nullptr);
        } else if (!seen[before]) {
          seen[before] = true;
          pending.push_back(before);
        }
      }
    }
    return latest;
  }

 private:
  uint32_t line_at(uint32_t number) const { return map_.run_at({section_, number * kInstructionSize}).levels[0].line; }

  /// Of a statement such as `st.u64 [%SP+8], %rd1`.
  std::optional<SlotStore> store_at(uint32_t number) const {
    if (flow_.behaviour(number).weight != Behaviour::Weight::kEffect) return std::nullopt;
    const PtxStatement statement = map_.ptx().code(section_).statement_of(number);
    if (!statement.is("st") || statement.inputs.size() < 2) return std::nullopt;
    const std::string_view address = statement.inputs[0];
    if (address != "%SP" && !address.starts_with("%SP+")) return std::nullopt;
    const uint64_t begin = leading_number(address.substr(address.find('+') + 1));
    if (begin - offset_ >= size_) return std::nullopt;

    const std::string_view type = statement.opcode.substr(statement.opcode.rfind('.') + 1);
    const uint64_t size = leading_number(type.substr(type.empty() ? 0 : 1)) / 8 * (statement.inputs.size() - 1);
    SlotStore store{number, begin - offset_, begin - offset_ + size,
                    ptx_constant(map_.ptx(), section_, statement.inputs[1])};
    for (const std::string_view value : std::span(statement.inputs).subspan(2)) {
      if (ptx_constant(map_.ptx(), section_, value) != store.constant) store.constant.reset();
    }
    return store;
  }

  SourceMap& map_;
  uint32_t section_;
  const Flow& flow_;
  uint64_t offset_ = 0, size_;
  std::vector<SlotWrite> writes_;
  std::map<uint32_t, size_t> write_of_;  ///< by a store's instruction
};

/// The member entries of a variable's variant part, by their tags. Empty if its type has no such part.
std::map<uint64_t, Die> alternatives_of(const Die& variable) {
  std::map<uint64_t, Die> alternatives;
  const std::optional<Die> type = variable.reference(DW_AT_type);
  for (const Die& part : type ? type->children() : std::vector<Die>()) {
    if (part.tag() != DW_TAG_variant_part) continue;
    for (const Die& variant : part.children()) {
      const std::optional<uint64_t> tag = variant.number(DW_AT_discr_value);
      const std::vector<Die> members = variant.children();
      if (tag && members.size() == 1) alternatives.emplace(*tag, members[0]);
    }
  }
  return alternatives;
}

constexpr const char* kNotInUse = "Numba fills a variable that is not in use with zeros, and may have done so here";

void choose_alternative(TypeReader& types, const std::map<uint64_t, Die>& alternatives,
                        const std::set<const SlotWrite*>& latest, Variable& variable) {
  std::string names;
  for (const auto& [tag, member] : alternatives)
    names += (names.empty() ? "" : " or ") + type_name(*types.type_of(member));
  variable.type = opaque_type(names, variable.type->size);
  auto* place = std::get_if<InLocal>(&variable.location);
  if (place == nullptr) return;

  std::set<std::optional<uint64_t>> tags;
  for (const SlotWrite* write : latest) tags.insert(write != nullptr ? write->tag() : std::nullopt);
  if (tags.contains(std::nullopt)) {
    variable.location = Unavailable{kNotInUse};
  } else if (tags.size() != 1 || !alternatives.contains(**tags.begin())) {
    variable.location = Unavailable{"its type differs between the paths that lead here"};
  } else {
    const Die& member = alternatives.at(**tags.begin());
    const std::span<const Dwarf_Op> offset = member.expression(DW_AT_data_member_location);
    place->offset += offset.size() == 1 ? static_cast<uint32_t>(offset[0].number) : 0;
    place->is_copy = true;
    variable.type = types.type_of(member);
  }
}

}  // namespace

bool is_from_numba(const Die& die) { return die.unit().text(DW_AT_producer).ends_with("(Numba)"); }

PythonAssignments numba_assignments(SourceMap& map, const Die& function, const Die& variable) {
  const std::shared_ptr<const SourceText> text = map.source_of(function);
  std::vector<PythonStatement> statements;
  try {
    if (text) statements = read_python_function(text->lines, function.number(DW_AT_decl_line).value_or(0));
  } catch (const Error&) {  // Numba records no size by which an edit could be seen sooner
    map.note_unchecked(variable);
  }
  return {statements, variable.text(DW_AT_name)};
}

void resolve_numba_slot(SourceMap& map, TypeReader& types, const Die& die, Scope scope,
                        const PythonAssignments& assignments, Variable& variable) {
  const Slot slot(map, scope.address.section, die, variable.type->size);
  const std::set<const SlotWrite*> latest = slot.latest_before(scope.address.offset / kInstructionSize);
  if (const std::map<uint64_t, Die> alternatives = alternatives_of(die); !alternatives.empty())
    return choose_alternative(types, alternatives, latest, variable);

  auto* place = std::get_if<InLocal>(&variable.location);
  if (place == nullptr || slot.writes().empty()) return;
  const bool is_parameter = variable.role == Variable::Role::kParameter;
  place->is_copy = variable.type->changes_type || (is_parameter && variable.type->is_scalar());
  // `sum = 0` looks like a filling, and would hide such a variable for all of its loop. Its display allows for both.
  if (variable.type->changes_type) return;
  const auto passed = std::ranges::find_if_not(slot.writes(), &SlotWrite::is_zero);
  const size_t recorded = is_parameter ? 0 : 1;
  if (assignments.all.size() > recorded && may_have_passed_line(map, scope, assignments.first_lines[recorded])) {
    variable.location = Unavailable{"it may have been assigned again, and Numba records only its first value"};
  } else if (std::ranges::any_of(latest, [](const SlotWrite* write) { return write == nullptr || write->is_zero(); })) {
    variable.location = Unavailable{kNotInUse};
  } else if (is_parameter && std::ranges::any_of(latest, [&](const SlotWrite* write) { return write != &*passed; })) {
    variable.location = Unavailable{"it may have been given another type, which Numba did not record"};
  }
}

std::optional<bool> holds_numba_argument(SourceMap& map, uint32_t section, std::span<const Dwarf_Op> location) {
  if (location.empty() || location[0].atom == DW_OP_consts || location[0].atom == DW_OP_constu) return false;
  if (location[0].atom != DW_OP_regx) return std::nullopt;
  const std::string name = ptx_register_name(location[0].number);
  const PtxStatement origin = map.ptx().origin(section, name);
  if (origin.opcode.starts_with("ld.param")) return true;
  // Where branches meet, one of them may bring the zeros.
  if (origin.opcode.empty() || ptx_constant(map.ptx(), section, name)) return false;
  return std::nullopt;
}

bool may_have_passed_line(SourceMap& map, Scope scope, uint64_t line) {
  const std::vector<Level>& levels = map.run_at(scope.address).levels;
  const size_t depth = levels.size() - std::min<size_t>(scope.inline_level, levels.size() - 1);
  const Level& here = levels[levels.size() - depth];
  const std::vector<bool> precedes =
      map.flow(scope.address.section).may_precede(scope.address.offset / kInstructionSize);
  return here.line > line || std::ranges::any_of(map.runs(scope.address.section), [&](const Run& run) {
           if (run.levels.size() < depth || !precedes[run.begin / kInstructionSize]) return false;
           const Level& there = run.levels[run.levels.size() - depth];
           return there.copy == here.copy && there.file == here.file && there.line >= line;
         });
}

}  // namespace warpstop::symbols
