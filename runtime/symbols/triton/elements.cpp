#include "runtime/symbols/triton/elements.h"

#include <algorithm>

#include "instrumentation/sass/products.h"
#include "runtime/symbols/inference/ptx_results.h"

namespace warpstop::symbols::inference {
namespace {

bool is_elementwise(const IrOperation& operation) {
  return operation.name.starts_with("arith.") || operation.name == "tt.addptr" || operation.name == "tt.expand_dims" ||
         operation.name == "tt.bitcast" || operation.name == "tt.fp_to_fp" ||
         (opcodes_of(operation) && operation.name != "tt.reduce");
}

/// The flat index in a shape of the element of a larger one that is broadcast from it, or reduced to it.
uint64_t shrunk(uint64_t element, const std::vector<uint64_t>& from, const std::vector<uint64_t>& to) {
  uint64_t result = 0;
  for (size_t axis = std::min(from.size(), to.size()), stride = 1; axis-- > 0;
       element /= from[axis], stride *= to[axis])
    result += element % from[axis] % to[axis] * stride;
  return result;
}

}  // namespace

bool is_matrix_product(const IrOperation& operation) {
  return operation.name == "tt.dot" || operation.name == "ttng.warp_group_dot";
}

ElementFinder::ElementFinder(const IrModule& module, const PtxFlow& ptx, MachineValues& values)
    : module_(module), ptx_(ptx), values_(values), statements_(module, ptx) {
  for (const IrOperation& operation : module.operations()) {
    if (operation.name != "tt.reduce" && operation.name != "tt.scan") continue;
    for (const uint32_t index : statements_.of(operation)) in_reductions_.insert(index);
  }
  for (const IrOperation& operation : module.operations()) {
    if (operation.results.size() != 1 ||
        (operation.name != "tt.load" && operation.name != "tt.reduce" && !is_matrix_product(operation)))
      continue;
    const std::optional<TileLayout> layout = TileLayout::of(module, operation.results[0]->type);
    if (!layout) continue;
    const Parts& parts = parts_of(operation);
    anchor_layouts_[&operation] = *layout;
    for (size_t reg = 0; reg < parts.size(); ++reg) {
      if (const std::optional<PtxPart>& part = parts[reg])
        anchors_[{part->statement, part->result}][part->byte] = {&operation, reg};
    }
  }
}

/// None unless the statements' results are exactly `count` elements.
ElementFinder::Parts ElementFinder::in_order(const std::vector<uint32_t>& statements, uint32_t size,
                                             size_t count) const {
  Parts parts;
  for (const uint32_t index : statements) {
    const PtxFlow::Statement& statement = ptx_.statements()[index];
    const std::string_view type = statement.opcode.substr(statement.opcode.rfind('.') + 1);
    const uint64_t width =
        statement.is("ld") ? leading_number(type.substr(type.empty() ? 0 : 1)) / 8 : std::max(size, 4U);
    for (uint32_t result = 0; result < statement.results.size(); ++result) {
      for (uint32_t byte = 0; size != 0 && width <= 8 && byte + size <= width; byte += size)
        parts.emplace_back(PtxPart{index, result, byte});
    }
  }
  return parts.size() == count ? parts : Parts();
}

ElementFinder::Parts ElementFinder::parts_of_load(const IrOperation& load, size_t count) const {
  std::vector<uint32_t> statements = statements_.of(load);
  std::erase_if(statements, [&](uint32_t index) {
    const PtxFlow::Statement& statement = ptx_.statements()[index];
    return !statement.is("ld") || statement.opcode.find(".global") == std::string_view::npos;
  });
  return in_order(statements, element_size(load.results[0]->type.element), count);
}

/// The instructions that end each chain of sums along k.
std::vector<uint32_t> ElementFinder::last_products(const IrOperation& product) const {
  std::vector<uint32_t> ends;
  for (const uint32_t index : statements_.of(product)) {
    const PtxFlow::Statement& statement = ptx_.statements()[index];
    const bool is_in_place = statement.opcode.starts_with("wgmma.mma_async");
    if ((!statement.is("mma") && !is_in_place) || statement.results.empty() ||
        statement.inputs.size() < (is_in_place ? 0 : statement.results.size()))
      continue;
    const std::string_view sum =
        is_in_place ? statement.results[0] : statement.inputs[statement.inputs.size() - statement.results.size()];
    auto continued = ends.end();
    for (const PtxPart& source : ptx_.definitions(index, sum)) {
      ptx_.trace(source, [&](const PtxPart& part) {
        continued = std::min(continued, std::ranges::find(ends, part.statement));
        return ptx_.statements()[part.statement].is("mov");
      });
    }
    continued != ends.end() ? void(*continued = index) : ends.push_back(index);
  }
  return ends;
}

ElementFinder::Parts ElementFinder::parts_of_product(const IrOperation& product, const TileLayout& layout) const {
  const std::vector<uint32_t> ends = last_products(product);
  if (layout.products_per_row == 0) return {};
  // Those of a row have the same A, which comes first among their inputs. That checks their order.
  for (size_t i = 1; i < ends.size(); ++i) {
    const PtxFlow::Statement &before = ptx_.statements()[ends[i - 1]], &statement = ptx_.statements()[ends[i]];
    if (statement.is("mma") && (before.inputs[0] == statement.inputs[0]) != (i % layout.products_per_row != 0))
      return {};
  }
  return in_order(ends, element_size(product.results[0]->type.element), layout.register_count());
}

bool ElementFinder::is_single_product(const IrOperation& operation) const {
  const std::vector<uint32_t> ends = last_products(operation);
  if (ends.empty() || operation.operands.empty()) return false;
  const std::string_view opcode = ptx_.statements()[ends[0]].opcode;
  const size_t shape = opcode.find(".m", opcode.find("aligned"));
  const size_t step = leading_number(opcode.substr(opcode.find('k', shape) + 1));
  // A factor in shared memory has its shape in a type that is not parsed.
  const IrType& factor = operation.operands[0]->type;
  const uint64_t depth = factor.shape.empty()
                             ? leading_number(std::string_view(factor.element).substr(factor.element.find('x') + 1))
                             : factor.shape.back();
  const auto count = std::ranges::count_if(statements_.of(operation),
                                           [&](uint32_t index) { return ptx_.statements()[index].opcode == opcode; });
  return count * step == ends.size() * depth;
}

void ElementFinder::add_anchors(const IrValue& value, uint64_t element, std::set<Anchor>& anchors,
                                std::set<std::pair<const IrValue*, uint64_t>>& seen) const {
  constexpr size_t kMostSeen = 2000;
  if (value.owner == nullptr || seen.size() > kMostSeen || !seen.emplace(&value, element).second) return;
  const IrOperation& owner = *value.owner;
  const auto follow = [&](const IrValue* next, uint64_t index) {
    if (next != nullptr) add_anchors(*next, next->type.shape.empty() ? 0 : index, anchors, seen);
  };
  if (const auto layout = anchor_layouts_.find(&owner); layout != anchor_layouts_.end()) {
    anchors.emplace(&owner, layout->second.register_of(element));
  } else if (owner.name == "scf.for") {
    const size_t carried = value.index - (value.is_argument ? 1 : 0);
    if (carried < owner.results.size())
      follow(owner.first_value(carried), element), follow(owner.next_value(carried), element);
  } else if (owner.name == "ttng.warp_group_dot_wait" && value.index < owner.operands.size()) {
    follow(owner.operands[value.index], element);
  } else if (owner.name == "tt.broadcast" && !owner.operands.empty()) {
    follow(owner.operands[0], shrunk(element, value.type.shape, owner.operands[0]->type.shape));
  } else if (is_elementwise(owner) || owner.name == "tt.splat") {
    for (const IrValue* operand : owner.operands) follow(operand, element);
  }
}

/// Values that come from other threads have none, except inside the reduction whose statements `own` are.
std::set<ElementFinder::Anchor> ElementFinder::origins_of(const PtxPart& part, const std::set<uint32_t>& own) const {
  std::set<Anchor> origins;
  ptx_.trace(part, [&](const PtxPart& source) {
    if (const auto found = anchors_.find({source.statement, source.result}); found != anchors_.end()) {
      origins.insert(std::prev(found->second.upper_bound(std::max(source.byte, found->second.begin()->first)))->second);
      return false;
    }
    const PtxFlow::Statement& statement = ptx_.statements()[source.statement];
    const bool is_foreign = statement.is("shfl") || in_reductions_.contains(source.statement);
    return (!is_foreign || own.contains(source.statement)) && !statement.opcode.starts_with("ld") &&
           !statement.is("mma") && !statement.is("wgmma");
  });
  return origins;
}

ElementFinder::Parts ElementFinder::identify(const IrOperation& operation, const TileLayout& layout) {
  const std::vector<PtxPart> results = statements_.results_of(operation, layout.register_count());
  if (layout.register_count() == 1) return results.size() == 1 ? Parts{results[0]} : Parts();
  const bool reduces = operation.name == "tt.reduce";
  const IrValue& traced = reduces && !operation.operands.empty() ? *operation.operands[0] : *operation.results[0];
  const std::optional<TileLayout> wide = TileLayout::of(module_, traced.type);
  std::vector<uint64_t> shape = traced.type.shape;
  const uint64_t axis = leading_number(ir_attribute(operation.text, "axis"));
  if (!wide || (reduces && axis >= shape.size())) return {};
  if (reduces) shape[axis] = 1;
  std::vector<std::set<Anchor>> expected(layout.register_count());
  for (size_t reg = 0; reg < wide->register_count(); ++reg) {
    std::set<std::pair<const IrValue*, uint64_t>> seen;
    const uint64_t element = wide->element_in(reg);
    add_anchors(traced, element, expected[layout.register_of(shrunk(element, traced.type.shape, shape))], seen);
  }
  const std::vector<uint32_t> own = reduces ? statements_.of(operation) : std::vector<uint32_t>();
  Parts parts(layout.register_count());
  for (const PtxPart& result : results) {
    const std::set<Anchor> origins = origins_of(result, {own.begin(), own.end()});
    const auto has_them = [&](const std::set<Anchor>& anchors) { return std::ranges::includes(anchors, origins); };
    if (std::ranges::count_if(expected, has_them) != 1) continue;
    std::optional<PtxPart>& part = parts[std::ranges::find_if(expected, has_them) - expected.begin()];
    if (part) return {};  // the code has several copies of it
    part = result;
  }
  return parts;
}

const ElementFinder::Parts& ElementFinder::parts_of(const IrOperation& operation) {
  const auto [known, is_new] = parts_.try_emplace(&operation);
  const auto layout =
      is_new && operation.results.size() == 1 ? TileLayout::of(module_, operation.results[0]->type) : std::nullopt;
  if (!layout) return known->second;
  if (operation.name == "tt.load") return known->second = parts_of_load(operation, layout->register_count());
  if (is_matrix_product(operation)) return known->second = parts_of_product(operation, *layout);
  const std::string& element = operation.results[0]->type.element;
  return known->second = element.starts_with('f') || element == "bf16" ? identify(operation, *layout) : Parts();
}

MachinePart ElementFinder::machine_part(const PtxPart& part, const IrOperation& operation) {
  const uint32_t size = element_size(operation.results[0]->type.element);
  const PtxFlow::Statement& statement = ptx_.statements()[part.statement];
  if (values_.ptx().statement(statement.line).opcode != statement.opcode) return {};
  const std::vector<uint32_t> all = values_.instructions_of(statement.line);
  const auto only = [&](const auto& wanted) {
    return std::ranges::count_if(all, wanted) == 1 ? std::optional(*std::ranges::find_if(all, wanted)) : std::nullopt;
  };
  const auto accesses = [&](uint32_t number) {
    return sass::accesses_of(values_.architecture(), values_.code(number));
  };
  if (statement.is("ld")) {
    const std::optional<uint32_t> load = only([&](uint32_t number) { return !accesses(number).empty(); });
    const auto width =
        static_cast<uint32_t>(leading_number(statement.opcode.substr(statement.opcode.rfind('.') + 2)) / 8);
    if (!load || accesses(*load)[0].size != width * statement.results.size()) return {};
    const uint32_t offset = part.result * width + part.byte;
    const MachineId id = values_.after(*load, offset / 4);
    // Lanes that are masked off must have got their value before it.
    const bool is_masked = id != kNoMachineId && values_[id].kind == MachineValue::Kind::kGuarded;
    if (is_masked && values_[values_[id].inputs[1]].kind != MachineValue::Kind::kConstant) return {};
    // ptxas may share the load with one that has no mask, and choose between that and `other` afterwards.
    if (!is_masked && operation.name == "tt.load" && operation.operands.size() > 2) return {};
    return {id, values_.after(*load, offset / 4 + 1), offset % 4};
  }
  if (statement.is("mma") || statement.is("wgmma")) {
    const auto product = only([&](uint32_t number) {
      const std::optional<sass::Product> made = sass::product_of(values_.architecture(), values_.code(number));
      return made && made->d.registers == statement.results.size();
    });
    return product ? MachinePart{values_.result(*product, part.result), kNoMachineId, part.byte} : MachinePart{};
  }
  // ptxas pairs up 16-bit operations as it likes, so only those that are pairs already are found.
  const bool is_packed = has_pairs(statement.opcode);
  if (size < 4 && !is_packed) return {};
  const uint32_t word = part.byte / 4;
  return {result_of_line(values_, statement.line, word),
          size == 8 ? result_of_line(values_, statement.line, word + 1) : kNoMachineId, part.byte % 4};
}

std::vector<MachinePart> ElementFinder::find(const IrOperation& operation) {
  std::vector<MachinePart> found;
  for (const std::optional<PtxPart>& part : parts_of(operation))
    found.push_back(part ? machine_part(*part, operation) : MachinePart{});
  return found;
}

}  // namespace warpstop::symbols::inference
