// Finds the stores of floats, and the places that their values come from.

#include <algorithm>
#include <cmath>
#include <unordered_map>
#include <unordered_set>

#include "instrumentation/rewrite/checks/terms.h"
#include "instrumentation/rewrite/checks/value_graph.h"
#include "instrumentation/rewrite/link/shadow_spec.h"
#include "instrumentation/rewrite/nan_checks.h"
#include "instrumentation/sass/decode.h"
#include "instrumentation/sass/moves.h"

namespace warpstop::rewrite {
namespace {

using sass::FloatType;
using NodeKind = ValueGraph::Node::Kind;

constexpr uint32_t kTopBit = 0x80000000, kUsualDoubleNan = 0x7ff80000;

bool is_choice(NodeKind kind) { return kind >= NodeKind::kChoice && kind <= NodeKind::kShared; }
bool is_arithmetic(NodeKind kind) { return kind >= NodeKind::kFloat; }
unsigned size_of(FloatType type) { return sass::layout_of(type).size; }

FloatType in_memory(FloatType type) {
  return type == FloatType::kTf32 ? FloatType::kFloat : type == FloatType::kHighWord ? FloatType::kDouble : type;
}

bool is_top_of_float(const ValueGraph& graph, ValueGraph::Byte byte) {
  return is_arithmetic(graph[byte].kind) && byte.index + 1U == size_of(graph[byte].type);
}

/// Whether the upper bytes of two types mean the same, as those of a float and a bfloat16 do.
bool have_same_top(FloatType one, FloatType other) {
  return sass::layout_of(one).exponent_bits == sass::layout_of(other).exponent_bits;
}

/// What a constant is, if one of its bytes is taken for the top of a float.
NonFinite constant_kind(const ValueGraph& graph, ValueGraph::Byte top, FloatType type) {
  const uint64_t aligned = static_cast<uint64_t>(graph[top].value) << (56 - 8 * top.index);
  return non_finite_kind(sass::float_value(type, aligned >> (64 - 8 * size_of(type))));
}

/// All that a byte may be a copy of. Without `old`, shared memory is taken to give what was stored there last.
std::vector<ValueGraph::Byte> originals_of(const ValueGraph& graph, ValueGraph::Byte byte, bool old) {
  std::vector<ValueGraph::Byte> originals, open{byte};
  std::unordered_set<uint32_t> seen{byte.key()};
  while (!open.empty()) {
    const ValueGraph::Byte next = open.back();
    open.pop_back();
    if (!is_choice(graph[next].kind)) {
      originals.push_back(next);
      continue;
    }
    for (const ValueGraph::Input& input : graph[next].inputs) {
      if ((old || !input.is_old) && seen.insert(input.byte.key()).second) open.push_back(input.byte);
    }
  }
  return originals;
}

/// Tells which of a store's bytes are floats. Each is known by the byte that has its sign.
class StoreTyping {
 public:
  StoreTyping(const ValueGraph& graph, std::span<const ValueGraph::Byte> data, bool old) : graph_(graph) {
    for (const ValueGraph::Byte byte : data) originals_.push_back(originals_of(graph, byte, old));
  }

  /// Of the floats that can end at a byte.
  std::set<FloatType> types_at(unsigned top) const {
    std::set<FloatType> types;
    for (const ValueGraph::Byte byte : originals_[top]) {
      if (!is_top_of_float(graph_, byte)) continue;
      const FloatType type = in_memory(graph_[byte].type);
      const unsigned size = size_of(type);
      // The upper half of a float is a bfloat16.
      if ((top + 1) % size == 0 && (size == 1 || has(top - size / 2, byte.node, size / 2 - 1))) {
        types.insert(type);
      } else if (type == FloatType::kFloat && top % 2 == 1 && has(top - 1, byte.node, 2)) {
        types.insert(FloatType::kBfloat16);
      }
    }
    return types;
  }

  bool is_mixed(unsigned top, FloatType type) const {
    return std::ranges::any_of(originals_[top], [&](ValueGraph::Byte byte) {
      const NodeKind kind = graph_[byte].kind;
      if (kind == NodeKind::kConstant) return constant_kind(graph_, byte, type) == kNan;
      return !is_top_of_float(graph_, byte) && kind != NodeKind::kUnset && kind != NodeKind::kLibrary;
    });
  }

 private:
  bool has(unsigned at, uint32_t node, uint32_t index) const {
    return std::ranges::count(originals_[at], ValueGraph::Byte{node, index}) != 0;
  }

  const ValueGraph& graph_;
  std::vector<std::vector<ValueGraph::Byte>> originals_;
};

/// Goes back from a stored float through all that it may be made of.
class SourceSearch {
 public:
  struct Step {
    ValueGraph::Byte top;
    FloatType type = FloatType::kFloat;
    Reach reach = Reach::kThread;
    // What lies between here and the store.
    bool arithmetic = false, extreme = false, factor = false;
  };

  SourceSearch(const ValueGraph& graph, Step start) : graph_(graph) {
    for (add(start); !open_.empty();) {
      const Step step = open_.back();
      open_.pop_back();
      visit(step);
    }
  }

  /// How far away the threads are in which a byte is read on the way to the store; none if it is not.
  std::optional<Reach> reach_of(ValueGraph::Byte byte) const {
    const auto found = reaches_.find(byte.key());
    return found == reaches_.end() ? std::nullopt : std::optional(found->second);
  }

  Sources found;

 private:
  void add(const Step& step) {
    const uint64_t way = static_cast<unsigned>(step.type) << 5 | static_cast<unsigned>(step.reach) << 3 |
                         (step.arithmetic ? 4U : 0U) | (step.extreme ? 2U : 0U) | (step.factor ? 1U : 0U);
    if (seen_.insert(way << 32 | step.top.key()).second) open_.push_back(step);
  }

  void visit(Step step) {
    const ValueGraph::Node& node = graph_[step.top];
    reaches_[step.top.key()] = std::max(reaches_[step.top.key()], step.reach);
    if (node.kind == NodeKind::kConstant) {
      const NonFinite kind = constant_kind(graph_, step.top, step.type);
      found.constants |= step.arithmetic && (kind & kInfinities) != 0 ? kInfinities : kind;
    }
    found.reads_uniform |= node.kind == NodeKind::kUniform;
    if (node.kind == NodeKind::kLoad) return note_load(step);
    if (node.kind == NodeKind::kShuffled || node.kind == NodeKind::kProduct)
      step.reach = std::max(step.reach, Reach::kWarp);
    if (node.kind == NodeKind::kShared) step.reach = Reach::kBlock;
    if (is_arithmetic(node.kind)) {
      // Shared memory and arrays also lead to floats of other types, which are somewhere else in them.
      if (!is_top_of_float(graph_, step.top) || !have_same_top(node.type, step.type)) return;
      found.operations[node.offset] = std::max(found.operations[node.offset], step.reach);
      step.arithmetic = true;
      step.extreme |= node.kind == NodeKind::kExtreme;
    }
    for (const ValueGraph::Input& input : node.inputs) {
      add({input.byte, in_memory(input.type.value_or(step.type)), step.reach, step.arithmetic, step.extreme,
           step.factor || input.is_factor});
    }
  }

  /// Only arithmetic shows that what was loaded is a float. A -inf in memory may be a mask, and a +inf a bound.
  void note_load(const Step& step) {
    const unsigned end = step.top.index + 1;
    const FloatType type = step.type == FloatType::kFloat && end % 4 == 2 ? FloatType::kBfloat16 : step.type;
    if (!step.arithmetic || end % size_of(type) != 0) return;
    Sources::Load& load = found.loads[{graph_[step.top].offset, {end - size_of(type), type}}];
    load.reach = std::max(load.reach, step.reach);
    load.bounded &= step.extreme;
    load.shared |= graph_[step.top].value != 0;
    if (!step.factor) found.masks |= step.extreme ? kInfinities : kMinusInfinity;
  }

  const ValueGraph& graph_;
  std::vector<Step> open_;
  std::unordered_set<uint64_t> seen_;
  std::unordered_map<uint32_t, Reach> reaches_;
};

/// A division, a logarithm and `exp` are checked at an instruction that gives no float. They are known by their
/// operands.
std::map<KernelOffset, std::vector<sass::Reg>> operands_to_probe(std::span<const FloatSite> sites) {
  using Function = sass::FloatOperation::Function;
  std::map<KernelOffset, std::vector<sass::Reg>> probes;
  for (const FloatSite& site : sites) {
    const Function function = site.operation.function;
    if (function != Function::kDivide && function != Function::kLog && function != Function::kExp) continue;
    for (const sass::FloatOperand& operand : site.operation.operands) {
      if (operand.file != sass::FloatOperand::File::kRegister || operand.is_zero()) continue;
      const sass::Reg first{static_cast<uint8_t>(operand.value)};
      probes[site.offset].push_back(site.operation.format == FloatType::kDouble ? first + 1 : first);
    }
  }
  return probes;
}

/// A float's last word, and its place in that.
struct TopWord {
  Condition word;
  FloatType type;
  unsigned spare_above;  ///< how many bits

  /// The first 32 bits of a pattern of the float's own width, from the top of a word down.
  uint32_t aligned(uint64_t bits) const { return bits << (64 - 8 * size_of(type)) >> 32; }
  Condition has(uint32_t mask, terms::Operation relation, uint32_t bits) const {
    return terms::comparison(relation, terms::word(bits >> spare_above),
                             terms::apply(terms::Operation::kAnd, word, (mask & aligned(UINT64_MAX)) >> spare_above));
  }
  Condition is_non_finite() const {
    const uint32_t bits = aligned(sass::non_finite_bits(type)) >> spare_above;
    return terms::comparison(terms::Operation::kEqual, terms::apply(terms::Operation::kAnd, word, bits),
                             terms::word(bits));
  }
};

void add_alternative(std::optional<Condition>& any, Condition another) {
  any = any ? terms::either(std::move(*any), std::move(another)) : std::move(another);
}

/// With `mixed`, a NaN must be a usual one.
void add_kind_tests(const TopWord& top, NonFinite wanted, bool mixed, std::optional<Condition>& any) {
  using terms::Operation;
  const uint32_t infinity = top.aligned(sass::non_finite_bits(top.type)), usual = top.aligned(UINT64_MAX) & ~kTopBit;
  if (top.type == FloatType::kE4m3) {
    if ((wanted & kNan) != 0) add_alternative(any, top.has(mixed ? UINT32_MAX : ~kTopBit, Operation::kEqual, usual));
    return;
  }
  if ((wanted & kPlusInfinity) != 0) add_alternative(any, top.has(UINT32_MAX, Operation::kEqual, infinity));
  if ((wanted & kMinusInfinity) != 0) add_alternative(any, top.has(UINT32_MAX, Operation::kEqual, infinity | kTopBit));
  if ((wanted & kNan) == 0) return;
  if (!mixed) return add_alternative(any, top.has(~kTopBit, Operation::kLess, infinity));
  add_alternative(any, top.has(UINT32_MAX, Operation::kEqual, usual));
  if (top.type == FloatType::kDouble) add_alternative(any, top.has(~kTopBit, Operation::kEqual, kUsualDoubleNan));
}

/// Holds in the threads that make an access, unless its generic address is in local or shared memory.
Condition in_global_memory(const AccessSite& site) {
  constexpr uint64_t kWindowSize = 1 << 24;
  Condition all = site.executes;
  if (site.access.space != sass::Access::Space::kGeneric) return all;
  for (const Condition::Space space : {Condition::Space::kLocal, Condition::Space::kShared}) {
    Condition offset = terms::apply(terms::Operation::kSubtract, site.address, Condition::window(space));
    all = terms::both(std::move(all),
                      terms::comparison(terms::Operation::kLessOrEqual,
                                        Condition::constant(terms::Type::kU64, kWindowSize), std::move(offset)));
  }
  return all;
}

/// `powf` is inlined, and `pow` calls a function for its main work.
bool is_part_of_power(const LinkedKernel& linked, KernelOffset offset) {
  if (sass::is_power_term(linked.at(offset))) return true;
  // Each function has one approximation.
  const std::optional<sass::FloatOperation> operation = sass::float_operation(*linked.architecture, linked.at(offset));
  if (!operation || operation->function != sass::FloatOperation::Function::kReciprocal) return false;
  const cubin::Symbol* function = linked.cubin->function_at(linked.address_at(offset));
  return function != nullptr && (function->name == "powf" || function->name.ends_with("__internal_accurate_pow"));
}

bool has_pole(const sass::FloatOperation& operation) {
  using enum sass::FloatOperation::Function;
  return operation.function >= kDivide && operation.function <= kExp && operation.function != kConvert;
}

Condition only_if(Condition first, Condition second) {
  const Condition::Type type = second.type;
  return Condition::of(terms::Operation::kSelect, type, std::move(first), std::move(second),
                       Condition::constant(type, 0));
}

}  // namespace

NonFinite non_finite_kind(long double value) {
  return std::isnan(value) ? kNan : !std::isinf(value) ? 0 : value > 0 ? kPlusInfinity : kMinusInfinity;
}

bool is_usual_nan(FloatType type, uint64_t bits) {
  if (type != FloatType::kDouble) return bits == (uint64_t{1} << (8 * size_of(type) - 1)) - 1;
  const uint32_t top = bits >> 32;
  return top == ~kTopBit || (top & ~kTopBit) == kUsualDoubleNan;
}

FloatFlow::FloatFlow(KernelCode code, const CheckSites<FloatSite>& operations) : code_(code) {
  const auto gives_floats = [&](sass::Instruction instruction) {
    return sass::product_of(code.architecture(), instruction) ||
           sass::atomic_float_type(code.architecture(), instruction) ||
           (!sass::float_operations(code.architecture(), instruction).empty() &&
            !sass::move_of(code.architecture(), instruction));
  };
  stores_.unchecked = operations.unchecked;
  if (std::ranges::none_of(code.instructions(), gives_floats)) return;
  const auto probes = operands_to_probe(operations.sites);
  for (const auto& [offset, registers] : probes) operand_counts_[offset] = registers.size();
  graph_ = std::make_unique<ValueGraph>(follow_values(code.spec().linked, probes));
  for (AccessSite& site : find_accesses(code).sites) accesses_.emplace(site.offset, std::move(site));
  for (const auto& [offset, data] : graph_->stores) add_store(offset);
  name_unchecked();
}

FloatFlow::~FloatFlow() = default;

const AccessSite* FloatFlow::access_at(KernelOffset offset) const {
  const auto found = accesses_.find(offset);
  return found == accesses_.end() ? nullptr : &found->second;
}

void FloatFlow::add_store(KernelOffset offset) {
  const std::vector<ValueGraph::Byte>& data = graph_->stores.at(offset);
  const std::optional<FloatType> declared = sass::atomic_float_type(code_.architecture(), code_.at(offset));
  const StoreTyping typing(*graph_, data, true), latest(*graph_, data, false);
  std::vector<StoredFloat> floats;
  bool ambiguous = false;
  for (unsigned end = data.size(); end > 0;) {
    const unsigned top = end - 1;
    std::set<FloatType> types = declared ? std::set{*declared} : typing.types_at(top);
    const std::set<FloatType> latest_types = latest.types_at(top);
    // Kernels use their shared memory for one thing after another.
    const bool chosen = types.size() > 1 && latest_types.size() == 1;
    if (chosen) types = latest_types;
    ambiguous |= types.size() > 1;
    end -= types.empty() ? 1 : size_of(*std::ranges::max_element(types, {}, size_of));
    if (types.size() != 1) continue;
    const FloatType type = *types.begin();
    const bool mixed = chosen || (!declared && typing.is_mixed(top, type));
    floats.insert(floats.begin(), {{end, type}, mixed, types == latest_types && !latest.is_mixed(top, type)});
  }
  if (ambiguous) stores_.unchecked["stores that may hold floats of several types"].push_back(offset);
  if (floats.empty()) return;
  const AccessSite* site = access_at(offset);
  if (site == nullptr) return stores_.unchecked[terms::kInsideSpan].push_back(offset);
  const bool swaps = site->access.effect == sass::Access::Effect::kCompareAndSwap;
  FloatStore store{*site, swaps ? site->access.replacement : site->access.data, std::move(floats),
                   graph_->staged.contains(offset)};
  if (const auto matrices = sass::matrix_registers(code_.at(offset))) {
    // Only some lanes give addresses, but all give values.
    store.data = matrices->first;
    store.site.executes = terms::truth(sass::guard_of(code_.at(offset))).value_or(terms::word(1));
  }
  const auto may_be_padding = [&](const StoredFloat& stored) { return sources_of(store, stored).has_pole; };
  if (!store.staged || std::ranges::none_of(store.floats, may_be_padding)) stores_.sites.push_back(std::move(store));
}

void FloatFlow::name_unchecked() {
  for (KernelOffset offset = 0; offset < code_.size(); offset += sass::kInstructionSize) {
    if (sass::is_bulk_store(code_.at(offset)))
      stores_.unchecked["bulk stores (TMA), but for sums and products that overflow"].push_back(offset);
    if (sass::is_surface_store(code_.at(offset))) stores_.unchecked["surface stores"].push_back(offset);
    const AccessSite* site = access_at(offset);
    if (site == nullptr || site->access.kind != sass::Access::Kind::kStore || site->access.is_narrow()) continue;
    if (!graph_->reached[offset / sass::kInstructionSize] || site->access.effect == sass::Access::Effect::kOpaque) {
      stores_.unchecked["stores whose values cannot be followed"].push_back(offset);
    }
  }
}

Sources FloatFlow::sources_of(const FloatStore& store, const StoredFloat& stored) const {
  const ValueGraph::Byte top = graph_->stores.at(store.site.offset).at(stored.byte + size_of(stored.type) - 1);
  const bool adds = sass::atomic_float_type(code_.architecture(), code_.at(store.site.offset)).has_value();
  SourceSearch search(*graph_, {.top = top, .type = stored.type, .arithmetic = adds});
  Sources& found = search.found;
  for (const auto& [offset, operands] : graph_->probed) {
    const size_t count = operand_counts_.at(offset);
    for (size_t visit = 0; visit < operands.size(); visit += count) {
      const std::optional<Reach> first = search.reach_of(operands[visit]),
                                 last = search.reach_of(operands[visit + count - 1]);
      if (first && last) found.operations[offset] = std::max(found.operations[offset], std::min(*first, *last));
    }
  }
  for (const auto& [offset, reach] : found.operations) {
    if (is_part_of_power(code_.spec().linked, offset)) found.powers.push_back(offset);
    found.has_pole |= std::ranges::any_of(sass::float_operations(code_.architecture(), code_.at(offset)), has_pole);
    found.has_product |= sass::product_of(code_.architecture(), code_.at(offset)).has_value();
  }
  return std::move(found);
}

// The first test has the form of a pre-check, so it is all that a healthy store costs.
Condition stores_non_finite(const FloatStore& store, std::span<const NonFinite> wanted) {
  std::optional<Condition> non_finite, of_kind;
  bool narrower = false;
  for (size_t i = 0; i < store.floats.size(); ++i) {
    const StoredFloat& stored = store.floats[i];
    const unsigned top = stored.byte + size_of(stored.type) - 1;
    const TopWord word{terms::read(store.data == sass::RZ ? sass::RZ : store.data + top / 4), stored.type,
                       8 * (3 - top % 4)};
    add_alternative(non_finite, word.is_non_finite());
    add_kind_tests(word, wanted[i], stored.mixed, of_kind);
    narrower |= stored.mixed || wanted[i] != (kNan | kInfinities);
  }
  Condition rest = store.staged ? store.site.executes : in_global_memory(store.site);
  if (narrower) rest = terms::both(std::move(rest), of_kind.value_or(terms::word(0)));
  return only_if(non_finite.value_or(terms::word(0)), std::move(rest));
}

Condition loads_non_finite(const AccessSite& load, std::span<const FloatField> fields, bool shared) {
  using Space = Condition::Space;
  const bool generic = load.access.space == sass::Access::Space::kGeneric;
  const Space space = !shared ? Space::kGlobal : generic ? Space::kGeneric : Space::kShared;
  const Condition address = load.access.is_narrow() ? terms::join(load.address, terms::word(0)) : load.address;
  Condition counts = shared ? load.executes : in_global_memory(load);
  std::optional<Condition> any;
  for (const FloatField& field : fields) {
    const unsigned size = std::min(size_of(field.type), 4U), start = field.byte + size_of(field.type) - size;
    Condition bits =
        Condition::load(terms::Type::kU32, space, size, terms::apply(terms::Operation::kAdd, address, start));
    add_alternative(any, TopWord{std::move(bits), field.type, 8 * (4 - size)}.is_non_finite());
  }
  return only_if(std::move(counts), any.value_or(terms::word(0)));
}

bool holds_infinity(ByteView words) {
  for (size_t end = 2; end <= words.size(); end += 2) {
    // As the top of a half, of a float or a bfloat16, and of a double.
    const uint16_t top = ByteReader(words, "constants").seek(end - 2).read<uint16_t>() & 0x7fff;
    const bool zeros_below = end % 8 == 0 && ByteReader(words, "constants").seek(end - 8).read<uint64_t>() << 16 == 0;
    if (top == 0x7c00 || top == 0x7f80 || (top == 0x7ff0 && zeros_below)) return true;
  }
  return false;
}

bool may_have_uniform_infinity(KernelCode code) {
  const auto sets_one = [](sass::Instruction instruction) {
    const uint64_t top_aligned = uint64_t{sass::immediate_of(instruction)} << 32;
    return sass::sets_uniform_constant(instruction) && holds_infinity(bytes_of(top_aligned));
  };
  // The program can change the `__constant__` variables, which are bank 3. Bank 2 has the compiler's own.
  const auto has_one = [](const auto& bank) {
    return bank.first == 3 || (bank.first == 2 && holds_infinity(bank.second.data));
  };
  return std::ranges::any_of(code.instructions(), sets_one) || std::ranges::any_of(code.spec().linked.banks, has_one);
}

}  // namespace warpstop::rewrite
