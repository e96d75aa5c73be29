#include "runtime/symbols/triton/triton_kernel.h"

#include <algorithm>

#include "runtime/symbols/cpp_source/preprocessor.h"
#include "support/text.h"

namespace warpstop::symbols::inference {
namespace {

const IrOperation& kernel_in(const IrModule& module, const cubin::Kernel& kernel) {
  const IrOperation* function = module.function(kernel.name);
  if (function == nullptr || function->arguments.size() > kernel.parameters.size())
    throw Error("it is of another kernel");
  for (size_t i = 0; i < function->arguments.size(); ++i) {
    // A descriptor is passed as several parameters.
    const IrType& type = function->arguments[i]->type;
    if (element_size(type.element) != kernel.parameters[i].size || !type.shape.empty())
      throw Error("an argument is of an unknown kind");
  }
  return *function;
}

std::vector<uint32_t> offsets_of(const cubin::Kernel& kernel) {
  std::vector<uint32_t> offsets;
  for (const cubin::Parameter& parameter : kernel.parameters) offsets.push_back(parameter.offset);
  return offsets;
}

/// Outermost first, and with itself if it is one.
std::vector<const IrOperation*> ir_loops_around(const IrOperation* operation) {
  std::vector<const IrOperation*> loops;
  for (; operation != nullptr; operation = operation->parent) {
    if (operation->name == "scf.for" || operation->name == "scf.while") loops.insert(loops.begin(), operation);
  }
  return loops;
}

bool is_from(const IrValue* value, std::string_view operation) {
  return value != nullptr && value->owner != nullptr && !value->is_argument && value->owner->name == operation;
}

/// Triton gives `a * b + c` one place, and what is found there is the result of the last of them.
bool is_last_at_its_place(const IrOperation& operation) {
  for (const IrOperation::Region& region : operation.parent->regions) {
    const auto own = std::ranges::find(region, &operation);
    const auto computes_there = [&](const IrOperation* later) {
      return later != &operation && later->place == operation.place && !later->results.empty() &&
             !is_one_of(later->name,
                        {"tt.splat", "tt.broadcast", "tt.expand_dims", "tt.trans", "arith.constant", "ub.poison"});
    };
    if (std::any_of(own, region.end(), computes_there)) return false;
  }
  return true;
}

/// Whether the code goes on to use what an operation makes in a loop's last trip. Otherwise that trip may leave it out.
bool outlives_its_loop(const IrModule& module, const IrOperation& operation) {
  const IrOperation& loop = *operation.parent;
  for (size_t carried = 0; carried < loop.results.size(); ++carried) {
    if (loop.name != "scf.for" || loop.next_value(carried) != operation.results[0]) continue;
    return std::ranges::any_of(module.operations(), [&](const IrOperation& user) {
      return std::ranges::count(user.operands, loop.results[carried]) != 0;
    });
  }
  return true;  // it reaches the loop's end through something else, such as a wait for a product
}

}  // namespace

TritonKernel::TritonKernel(SourceMap& map, cubin::Kernel kernel, TritonFiles files,
                           const std::shared_ptr<const SourceText>& python, std::function<MachineValues&()> machine)
    : map_(map),
      kernel_(std::move(kernel)),
      files_(std::move(files)),
      machine_(std::move(machine)),
      source_(files_.source),
      function_(kernel_in(source_, kernel_)),
      tiles_(source_, function_, offsets_of(kernel_)) {
  try {
    if (python && !python->changed) names_.emplace(function_, python->lines);
  } catch (const Error&) {  // its arguments still have their names
  }
}

std::vector<Variable> TritonKernel::launch_parameters() const {
  std::vector<Variable> all;
  for (const IrValue* argument : function_.arguments) {
    const uint32_t offset = kernel_.parameters[all.size()].offset;
    TypeRef type = type_of_element(argument->type.element);
    if (type->size == 0) type = pointer_to(void_type());
    all.push_back({printable(argument->name), Variable::Role::kParameter, type,
                   InParameters{offset, kernel_.parameter_base + offset}});
  }
  return all;
}

bool TritonKernel::changes_parameter(size_t ordinal) const {
  return !names_ || names_->assigns(function_.arguments[ordinal]->name);
}

/// The only operation with layouts that has the same place, kind and shape; null if there are none or several.
const IrOperation* TritonKernel::compiled_from(const IrOperation& operation, const IrOperation* call) const {
  IrPlace place = operation.place;
  if (call != nullptr) std::tie(place.line, place.column) = std::pair(call->place.line, call->place.column);
  const IrOperation* found = nullptr;
  for (const IrOperation& other : layouts_->operations()) {
    const bool is_alike = other.name == operation.name || (is_matrix_product(other) && operation.name == "tt.dot");
    if (other.place != place || !is_alike || other.results.size() != 1 ||
        other.results[0]->type.shape != operation.results[0]->type.shape)
      continue;
    // An inner operation of the same kind, as in `a + b + c`, is an operand of the one that is wanted.
    const bool is_outer = found == nullptr || std::ranges::count(other.operands, found->results[0]) != 0;
    if (!is_outer || (found != nullptr && (call != nullptr || !other.name.starts_with("arith.")))) return nullptr;
    found = &other;
  }
  return found;
}

/// Triton turns `acc + dot(a, b)` into `dot(a, b, acc)`, which then is the sum and no longer the product.
const IrOperation* TritonKernel::compiled_product(const IrOperation& operation, const IrOperation* call) const {
  const IrOperation* product = &operation;
  for (const IrValue* operand : operation.operands) {
    if (operation.name == "arith.addf" && is_from(operand, "tt.dot")) product = operand->owner;
  }
  const IrOperation* compiled = product->name == "tt.dot" ? compiled_from(*product, call) : nullptr;
  if (compiled == nullptr || compiled->operands.size() < 3 || product->operands.size() < 3) return nullptr;
  const bool is_fused =
      is_from(product->operands[2], "arith.constant") && !is_from(compiled->operands[2], "arith.constant");
  return is_fused == (product != &operation) ? compiled : nullptr;
}

TileStorage TritonKernel::find_storage(const IrValue& value, const IrOperation* call, bool is_after_loop,
                                       unsigned depth) {
  if (value.owner == nullptr || depth > IrModule::kDeepest) return {};
  const IrOperation& operation = *value.owner;
  if (operation.name == "scf.for") {
    const IrValue* next = operation.next_value(value.index - (value.is_argument ? 1 : 0));
    TileStorage storage = next != nullptr && !next->is_argument
                              ? find_storage(*next, call, !value.is_argument, depth + 1)
                              : TileStorage{};
    carry(value, call, depth, storage);
    return storage;
  }
  if (value.is_argument || operation.results.size() != 1 || operation.parent == nullptr) return {};
  const IrOperation* compiled = operation.name == "tt.dot" ? nullptr : compiled_from(operation, call);
  if (compiled == nullptr) compiled = compiled_product(operation, call);
  const std::optional<TileLayout> layout =
      compiled != nullptr ? TileLayout::of(*layouts_, compiled->results[0]->type) : std::nullopt;
  if (!layout) return {};
  const bool is_product = is_matrix_product(*compiled);
  if (!is_product && operation.name != "tt.load" && !is_last_at_its_place(operation)) return {};
  if (is_after_loop && !outlives_its_loop(*layouts_, *compiled)) return {};
  if (is_product && !is_after_loop && !elements_->is_single_product(*compiled)) return {};

  MachineValues& values = machine_();
  const size_t loops = ir_loops_around(compiled).size();
  const auto is_earlier_loop = [&](const IrOperation& other) {
    return other.name == "scf.for" && other.place.line < compiled->place.line;
  };
  const bool may_be_joined = loops == 0 && operation.name != "tt.load" &&
                             std::ranges::any_of(source_.operations(), is_earlier_loop) &&
                             std::ranges::count(source_.operations(), "scf.if", &IrOperation::name) == 0;
  TileStorage storage{*layout, element_size(value.type.element)};
  for (const MachinePart& part : elements_->find(*compiled)) {
    std::vector<MachinePart>& ways = storage.registers.emplace_back();
    if (part.low == kNoMachineId) continue;
    // A copy outside the loop may be of any trip. Only for a product is it known to be of the last.
    const bool is_in_its_loops = values.control().loops_around(values[part.low].instruction).size() == loops;
    if (!is_in_its_loops && !(is_after_loop && is_product)) continue;
    ways.push_back(part);
    // The compiler works out what follows a loop separately for when that makes no trip.
    for (const MachineId join :
         may_be_joined&& storage.size <= 4 ? values.joins_of(part.low) : std::vector<MachineId>()) {
      const auto is_known = [&](MachineId input) {
        return input == part.low || values[input].kind == MachineValue::Kind::kConstant;
      };
      if (values.control().precedes(values[part.low].instruction, values[join].instruction)) continue;
      if (!values.is_loop_join(join) && std::ranges::all_of(values[join].inputs, is_known))
        ways.push_back({join, kNoMachineId, part.byte});
    }
  }
  return storage;
}

/// Turns where a loop's body leaves a value into where it is at the top of the loop, or after the loop.
void TritonKernel::carry(const IrValue& value, const IrOperation* call, unsigned depth, TileStorage& storage) {
  MachineValues& values = machine_();
  const IrValue* first = value.owner->first_value(value.index - (value.is_argument ? 1 : 0));
  const std::optional<uint64_t> constant = first != nullptr ? tiles_.formulas.bits_of(tiles_.of(*first)) : std::nullopt;
  const TileStorage before =
      first != nullptr && !constant ? find_storage(*first, call, false, depth + 1) : TileStorage{};
  for (size_t reg = 0; reg < storage.registers.size(); ++reg) {
    std::vector<MachinePart>& ways = storage.registers[reg];
    std::vector<MachinePart> tops, after = ways;
    for (const MachinePart& part : storage.size <= 4 ? ways : std::vector<MachinePart>()) {
      const auto is_first = [&](MachineId id) {
        if (!constant)
          return reg < before.registers.size() && std::ranges::count(before.registers[reg], id, &MachinePart::low) != 0;
        return id != kNoMachineId && values[id].kind == MachineValue::Kind::kConstant &&
               (values[id].word >> 8 * part.byte & UINT32_MAX >> (32 - 8 * storage.size)) == constant;
      };
      std::set<MachineId> starts;
      for (const MachineId join : values.joins_of(part.low)) {
        const auto [start, next] =
            values.is_loop_join(join) ? first_and_next(values, join) : std::pair(kNoMachineId, kNoMachineId);
        if (next != part.low || !is_first(start)) continue;
        tops.push_back({join, kNoMachineId, part.byte});
        starts.insert(start);
      }
      for (const MachineId join : values.joins_of(part.low)) {
        const auto is_known = [&](MachineId input) {
          return input == part.low || is_first(input) || (starts.size() == 1 && starts.contains(input));
        };
        if (!values.is_loop_join(join) && std::ranges::all_of(values[join].inputs, is_known))
          after.push_back({join, kNoMachineId, part.byte});
      }
    }
    ways = !value.is_argument ? after : tops.size() == 1 ? tops : std::vector<MachinePart>();
  }
}

const TileStorage& TritonKernel::storage_of(size_t index) {
  if (!elements_) elements_.emplace(*layouts_, *ptx_, machine_());
  if (!storage_.contains(index)) {
    const TileFormulas::Held held = tiles_.held[index];
    storage_[index] = find_storage(*held.value, held.call, false, 0);
  }
  return storage_[index];
}

/// Triton 3.6 gives the code of its own library, such as tl.sum, the library's lines and no caller.
uint32_t TritonKernel::line_at(CodeAddress address) {
  const Level& own = map_.run_at(address).levels.back();
  const uint32_t file = map_.run_at({address.section, 0}).levels.back().file;
  if (own.line != 0 && own.file == file) return names_->contains(own.line) ? own.line : 0;
  const PtxFlow::Statement* statement =
      ptx_->at_line(map_.ptx().code(address.section).lines[address.offset / kInstructionSize]);
  const bool is_in_library =
      own.line != 0 && map_.lines().files()[own.file].path.find("triton/language/") != std::string::npos;
  return is_in_library && statement != nullptr && names_->contains(statement->place.line) ? statement->place.line : 0;
}

/// In a loop that fetches ahead, the lines of the loads and their addresses run for later trips than the rest.
bool TritonKernel::is_pipelined_at(const IrOperation& loop, uint32_t line) const {
  const auto fetches = [&](const IrOperation& operation) {
    const auto is_it = [&](const IrOperation* around) { return around->place == loop.place; };
    return operation.name.find("async_") != std::string::npos &&
           std::ranges::any_of(ir_loops_around(&operation), is_it);
  };
  const auto uses_data = [&](const IrOperation& operation) {
    return operation.place.line == line && operation.name != "tt.load" && operation.name != "arith.constant" &&
           !operation.results.empty() && type_of_element(operation.results[0]->type.element)->is_floating();
  };
  const auto loads = [&](const IrOperation& operation) {
    return operation.place.line == line && operation.name.ends_with("load");
  };
  return std::ranges::any_of(layouts_->operations(), fetches) &&
         (std::ranges::none_of(source_.operations(), uses_data) || std::ranges::any_of(source_.operations(), loads));
}

/// The code of a loop that is unrolled may have been moved into another.
bool TritonKernel::is_made_of(uint32_t machine_loop, const IrOperation& loop) {
  MachineValues& values = machine_();
  for (uint32_t number = 0; number < values.flow().size(); ++number) {
    if (values.control().is_inside(number, machine_loop) &&
        line_at({values.section(), number * kInstructionSize}) == loop.place.line)
      return true;
  }
  return false;
}

Bindings TritonKernel::bindings_at(uint32_t instruction, const std::vector<const IrOperation*>& loops) {
  MachineValues& values = machine_();
  Bindings bindings;
  for (Node node = 0; node < tiles_.formulas.size(); ++node) {
    const Formula& formula = tiles_.formulas[node];
    if (formula.kind != Formula::Kind::kElement || !tiles_.held[formula.value].value->type.shape.empty()) continue;
    const TileStorage& storage = storage_of(formula.value);
    for (const MachinePart& part :
         storage.registers.size() == 1 && storage.size >= 4 ? storage.registers[0] : std::vector<MachinePart>()) {
      Node& bound = bindings.try_emplace(node, kNoNode).first->second;
      bound = tiles_.formulas.either(bound, lifter_->lift(formula.type, part.low, part.high));
    }
  }
  const std::vector<uint32_t> headers = values.control().loops_around(instruction);
  for (size_t depth = 0; headers.size() == loops.size() && depth < loops.size(); ++depth) {
    if (!tiles_.counters.contains(loops[depth]) || !is_made_of(headers[depth], *loops[depth])) continue;
    const Node counter = tiles_.counters[loops[depth]];
    bindings[counter] = Samples(*lifter_, bindings, {}).find_recurrence(counter, headers[depth], instruction, false);
  }
  return bindings;
}

std::vector<Variable> TritonKernel::variables_at(CodeAddress address) {
  if (const auto known = variables_.find(address); known != variables_.end()) return known->second;
  if (!names_) return {};
  if (!layouts_) layouts_.emplace(files_.layouts);
  if (!ptx_) ptx_.emplace(files_.ptx);
  if (!lifter_) lifter_.emplace(tiles_.formulas, machine_(), &kernel_);
  const uint32_t line = line_at(address), instruction = address.offset / kInstructionSize;
  if (line == 0) return {};
  const auto is_here = [&](const IrOperation& operation) {
    return operation.place.line == line && operation.name != "scf.yield";
  };
  const auto here = std::ranges::find_if(source_.operations(), is_here);
  const std::vector<const IrOperation*> loops =
      ir_loops_around(here == source_.operations().end() ? nullptr : here->parent);
  const bool is_ahead =
      std::ranges::any_of(loops, [&](const IrOperation* loop) { return is_pipelined_at(*loop, line); });

  const PythonNames::Names names = names_->at(line);
  std::vector<Node> nodes;
  for (const auto& [name, value] : names) nodes.push_back(value != nullptr ? tiles_.of(*value) : kNoNode);
  const auto position = std::make_shared<const Position>(Position{
      tiles_.formulas, machine_(), instruction, kernel_.parameter_base, true, bindings_at(instruction, loops)});
  std::vector<Variable> all;
  for (size_t i = 0; i < names.size(); ++i) {
    const auto& [name, value] = names[i];
    const bool is_parameter = i < function_.arguments.size();
    if (is_parameter && !changes_parameter(i)) continue;
    Variable& variable =
        all.emplace_back(Variable{printable(name), is_parameter ? Variable::Role::kParameter : Variable::Role::kLocal,
                                  opaque_type("", 0), Unavailable{"Triton's code does not show its value"}});
    if (nodes[i] == kNoNode) continue;
    variable.type = type_of_element(value->type.element);
    for (size_t axis = value->type.shape.size(); axis-- > 0;)
      variable.type = array_of(variable.type, value->type.shape[axis]);
    if (is_ahead && !ir_loops_around(value->is_argument ? value->owner : value->owner->parent).empty()) {
      variable.location = Unavailable{"this line runs ahead of the rest of its loop"};
    } else {
      variable.location = Inferred{tile_value(
          position, [this](size_t index) -> const TileStorage& { return storage_of(index); }, nodes[i], value->type)};
    }
  }
  return variables_[address] = all;
}

}  // namespace warpstop::symbols::inference
