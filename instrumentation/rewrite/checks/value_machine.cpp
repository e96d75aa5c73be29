#include "instrumentation/rewrite/checks/value_machine.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "instrumentation/sass/cooperation.h"
#include "instrumentation/sass/effects.h"

namespace warpstop::rewrite {
namespace {

/// Bytes of the stack that are deeper than this are not told apart.
constexpr int64_t kDeepestFollowed = 4096;
/// An indexed store is taken to reach no further than this.
constexpr int64_t kLongestLocalArray = 512;

bool fills_shared_memory(sass::Instruction instruction) {
  return sass::is_async_copy(instruction) || sass::cooperation_of(instruction) == sass::Cooperation::kBulkCopy;
}

}  // namespace

ValueMachine::ValueMachine(const LinkedKernel& linked, ValueGraph& graph)
    : linked_(linked),
      architecture_(*linked.architecture),
      graph_(graph),
      register_bytes_(size_t{4} * linked.kernel.registers),
      copies_to_shared_(std::ranges::any_of(linked.code, fills_shared_memory)),
      copies_from_shared_(std::ranges::any_of(linked.code, sass::is_bulk_store)),
      state_(register_bytes_) {
  for (const Kind kind : {Kind::kUnset, Kind::kOpaque, Kind::kLibrary, Kind::kUniform, Kind::kSharedWindow})
    added({kind});
  zero_ = valued(Kind::kConstant, 0);
  shared_ = make_pool(Kind::kShared);
}

// Nodes.

ValueGraph::Byte ValueMachine::added(ValueGraph::Node node) {
  graph_.nodes.push_back(std::move(node));
  return {static_cast<uint32_t>(graph_.nodes.size() - 1), 0};
}

ValueGraph::Byte ValueMachine::valued(Kind kind, int64_t value) {
  const auto [known, is_new] = valued_.try_emplace({kind, value});
  if (is_new) known->second = added({.kind = kind, .value = value});
  return known->second;
}

ValueGraph::Byte ValueMachine::made(Kind kind, Role role, uint32_t number) {
  const uint64_t place = uint64_t{place_.context} << 32 | place_.offset;
  const auto [known, is_new] =
      made_.try_emplace({place, number << 8 | static_cast<uint32_t>(kind) << 4 | static_cast<uint32_t>(role)});
  if (is_new) known->second = added({kind, place_.offset});
  return known->second;
}

void ValueMachine::connect(Byte to, ValueGraph::Input input) {
  std::vector<ValueGraph::Input>& inputs = graph_.nodes[to.node].inputs;
  if (input.byte != to && std::ranges::count(inputs, input) == 0) inputs.push_back(input);
}

ValueGraph::Byte ValueMachine::either(Byte one, Byte other, Role role, uint32_t number) {
  if (one == other || kind_of(other) == Kind::kUnset) return one;
  if (kind_of(one) == Kind::kUnset) return other;
  if (is_on_stack(one) && is_on_stack(other)) return valued(Kind::kIndexed, graph_[one].value);
  const Byte choice = made(Kind::kChoice, role, number);
  connect(choice, {one});
  connect(choice, {other});
  return choice;
}

ValueMachine::Word ValueMachine::constant(uint32_t value) {
  const uint32_t node = valued(Kind::kConstant, value).node;
  Word word;
  for (uint32_t i = 0; i < 4; ++i) word[i] = (value >> 8 * i & 0xff) == 0 ? zero_ : Byte{node, i};
  return word;
}

std::optional<uint8_t> ValueMachine::value_of(Byte byte) const {
  if (kind_of(byte) != Kind::kConstant) return std::nullopt;
  return graph_[byte].value >> 8 * byte.index;
}

std::optional<uint32_t> ValueMachine::value_of(const Word& word) const {
  uint32_t whole = 0;
  for (unsigned i = 0; i < 4; ++i) {
    const std::optional<uint8_t> part = value_of(word[i]);
    if (!part) return std::nullopt;
    whole |= uint32_t{*part} << 8 * i;
  }
  return whole;
}

// Registers.

void ValueMachine::start_from(State state) {
  state_ = std::move(state);
  guarded_.clear();
}

ValueMachine::State ValueMachine::state_under_guard() const {
  State state = state_;
  for (const auto& [number, write] : guarded_) {
    if (write.guard == guard_) std::ranges::copy(write.word, state.begin() + ptrdiff_t{4} * number);
  }
  return state;
}

bool ValueMachine::merge(Place place, State& known, const State& arriving) {
  place_ = place;
  bool changed = known.empty();
  known.resize(std::max(known.size(), arriving.size()));
  for (uint32_t i = 0; i < arriving.size(); ++i) {
    if (known[i] == arriving[i]) continue;
    const Byte both = either(known[i], arriving[i], Role::kMerge, i);
    changed |= std::exchange(known[i], both) != both;
  }
  return changed;
}

ValueMachine::Word ValueMachine::read(sass::Reg reg) const {
  const size_t at = size_t{4} * reg.number;
  if (at >= register_bytes_) return {zero_, zero_, zero_, zero_};
  const auto fresh = guarded_.find(reg.number);
  if (fresh != guarded_.end() && fresh->second.guard == guard_) return fresh->second.word;
  return {state_[at], state_[at + 1], state_[at + 2], state_[at + 3]};
}

ValueMachine::Word ValueMachine::read(const sass::FloatOperand& operand, unsigned word) {
  using File = sass::FloatOperand::File;
  if (operand.is_zero()) return read(sass::RZ);
  if (operand.file == File::kRegister) return read(sass::Reg{static_cast<uint8_t>(operand.value + word)});
  if (operand.file == File::kImmediate) return constant(word == 0 ? operand.value : 0 - (operand.value >> 31));
  const Byte uniform = single(Kind::kUniform);
  return {uniform, uniform, uniform, uniform};
}

void ValueMachine::write(sass::Reg reg, const Word& word) {
  const uint32_t at = 4 * reg.number;
  if (at >= register_bytes_) return;
  const auto earlier = guarded_.find(reg.number);
  const bool completes = earlier != guarded_.end() && earlier->second.guard == !guard_;
  for (uint32_t i = 0; i < 4; ++i) {
    const Byte old = completes ? earlier->second.word[i] : state_[at + i];
    state_[at + i] = guard_ == sass::PT ? word[i] : either(old, word[i], Role::kGuard, at + i);
  }
  if (guard_ == sass::PT) {
    guarded_.erase(reg.number);
  } else {
    guarded_[reg.number] = {guard_, word};
  }
}

void ValueMachine::write_all(sass::Reg first, unsigned count, Byte byte) {
  for (unsigned i = 0; first != sass::RZ && i < count; ++i) write(first + i, {byte, byte, byte, byte});
}

void ValueMachine::forget_result() {
  guard_ = sass::PT;
  write_all(sass::kFirstArgument, 4, single(Kind::kOpaque));
}

void ValueMachine::probe(Place place, std::span<const sass::Reg> registers) {
  guard_ = sass::guard_of(linked_.at(place.offset));
  std::vector<Byte>& seen = graph_.probed[place.offset];
  for (const sass::Reg reg : registers) seen.push_back(read(reg)[3]);
}

// Moves.

void ValueMachine::move(const sass::Move& move, sass::Reg to) {
  std::array<Word, 2> results;
  for (unsigned word = 0; word < std::min(move.words, 2U); ++word) {
    std::vector<Word> sources;
    for (const sass::FloatOperand& source : move.sources) {
      sources.push_back(word == 1 && move.high_immediate ? constant(*move.high_immediate) : read(source, word));
    }
    results.at(word) = moved(move, sources, word);
  }
  // A helper picks an infinity, a NaN or its own operand as its result. That is no constant or copy of the program's.
  const auto is_picked = [&](Byte byte) {
    const Kind kind = kind_of(byte);
    return place_.in_helper && (kind == Kind::kLoad || kind == Kind::kUniform || kind == Kind::kOpaque ||
                                (value_of(byte).value_or(0) & 0x7f) == 0x7f);
  };
  for (unsigned word = 0; word < move.words; ++word) {
    Word& result = results.at(word % 2);
    if (is_picked(result[3])) result.fill(opaque());
    write(to + word, result);
  }
  if (to == sass::kStackPointer && kind_of(results[0][0]) == Kind::kUniform) write_all(to, 1, valued(Kind::kStack, 0));
}

ValueMachine::Word ValueMachine::moved(const sass::Move& move, const std::vector<Word>& sources, unsigned word) {
  using How = sass::Move::Kind;
  if (move.kind == How::kSum) return sum(sources, move.detail);
  Word result;
  for (uint32_t i = 0; i < 4; ++i) {
    const uint32_t digit = move.detail >> 4 * i & 0xf;
    switch (move.kind) {
      case How::kChoice: result[i] = either(sources.front()[i], sources.back()[i], Role::kChoice, 4 * word + i); break;
      case How::kLogic:
        result[i] = logic(move.detail, {sources[0][i], sources[1][i], sources[2][i]}, i % 2 == 1);
        break;
      case How::kPermute:
        result[i] = digit < 8 ? sources[digit / 4][digit % 4] : digit == sass::Move::kZeroByte ? zero_ : opaque();
        break;
      case How::kShuffle: connect(result[i] = made(Kind::kShuffled, Role::kResult, i), {sources[0][i]}); break;
      default: result[i] = single(move.kind == How::kUniform ? Kind::kUniform : Kind::kSharedWindow);
    }
  }
  // A frame that is aligned anew lies somewhere near.
  if (move.kind == How::kLogic && is_on_stack(sources[0][0])) result.fill(sources[0][0]);
  return result;
}

/// A byte is still the same number if only its sign may have changed.
ValueGraph::Byte ValueMachine::logic(uint32_t table, const std::array<Byte, 3>& sources, bool has_sign) {
  std::array<std::optional<uint8_t>, 3> known;
  std::ranges::transform(sources, known.begin(), [&](Byte byte) { return value_of(byte); });
  std::array<bool, 3> copies{true, true, true};
  bool is_zero = true;
  for (unsigned bit = 0; bit < 8; ++bit) {
    for (unsigned row = 0; row < 8; ++row) {
      const auto input = [&](unsigned source) { return row >> (2 - source) & 1; };
      const auto can_be = [&](unsigned source) {
        return !known.at(source) || (known.at(source).value_or(0) >> bit & 1U) == input(source);
      };
      if (!can_be(0) || !can_be(1) || !can_be(2)) continue;
      const unsigned result = table >> row & 1;
      is_zero &= result == 0;
      for (unsigned source = 0; source < 3; ++source)
        copies.at(source) &= result == input(source) || (has_sign && bit == 7);
    }
  }
  if (is_zero) return zero_;
  if (place_.in_helper) return opaque();
  const auto* const copied = std::ranges::find(copies, true);
  return copied == copies.end() ? opaque() : sources.at(copied - copies.begin());
}

/// Terms that have no byte in common are put together by their sum.
ValueMachine::Word ValueMachine::sum(std::vector<Word> terms, uint32_t factor) {
  const Word unknown{opaque(), opaque(), opaque(), opaque()};
  Word& first = terms.front();
  if (factor != 1 && value_of(first) != 0U) {
    const bool by_bytes = std::has_single_bit(factor) && std::countr_zero(factor) % 8 == 0;
    const unsigned shift = by_bytes ? std::countr_zero(factor) / 8 : 0;
    std::rotate(first.begin(), first.end() - shift, first.end());
    std::fill_n(first.begin(), shift, zero_);
    if (!by_bytes) first = unknown;
  }
  if (const std::optional<Word> address = address_sum(terms)) return *address;
  Word merged = constant(0);
  for (const Word& term : terms) {
    for (unsigned i = 0; i < 4; ++i) {
      if (term[i] != zero_ && std::exchange(merged[i], term[i]) != zero_) return unknown;
    }
  }
  return merged;
}

/// What is uniform is taken for the start of local memory among generic addresses.
std::optional<ValueMachine::Word> ValueMachine::address_sum(std::span<const Word> terms) {
  const auto base = std::ranges::find_if(terms, [&](const Word& term) { return is_address(term[0]); });
  if (base == terms.end()) return std::nullopt;
  Kind kind = kind_of(base->front());
  if (kind == Kind::kSharedWindow) return *base;
  int64_t address = graph_[base->front()].value;
  for (const Word& term : terms) {
    if (&term == &*base || kind_of(term[0]) == Kind::kUniform) continue;
    const std::optional<uint32_t> step = value_of(term);
    if (!step) kind = Kind::kIndexed;
    if (step && kind_of(base->front()) == Kind::kStack) address += static_cast<int32_t>(*step);
  }
  const Byte result = valued(kind, address);
  return Word{result, result, result, result};
}

// Arithmetic.

/// `top` is the number's last word. A bfloat16 becomes a float by gaining two zeros.
ValueGraph::Input ValueMachine::number_in(const Word& top, unsigned byte, sass::FloatType type) const {
  const bool widened = type == sass::FloatType::kFloat && top[0] == zero_ && top[1] == zero_;
  return {top.at((byte + sass::layout_of(type).size - 1) % 4), widened ? sass::FloatType::kBfloat16 : type};
}

void ValueMachine::compute(const std::vector<sass::FloatOperation>& operations, sass::Reg to) {
  using Function = sass::FloatOperation::Function;
  std::array<Word, 2> results{constant(0), constant(0)};
  if (const auto merged = sass::merged_half(architecture_, linked_.at(place_.offset))) {
    std::copy_n(read(*merged).begin() + merged->byte, 2, results[0].begin() + 2);
  }
  for (const sass::FloatOperation& operation : operations) {
    const Byte result = made(operation.function == Function::kExtreme ? Kind::kExtreme : Kind::kFloat, Role::kResult,
                             operation.result_byte);
    graph_.nodes[result.node].type = operation.result();
    for (const sass::FloatOperand& operand : operation.operands) {
      if (operation.function == Function::kClamp || operation.integer) break;
      const bool pair =
          operation.format == sass::FloatType::kDouble && operand.file == sass::FloatOperand::File::kRegister;
      connect(result, number_in(read(operand, pair ? 1 : 0), operand.byte, operation.format));
    }
    for (uint32_t i = 0; i < sass::layout_of(operation.result()).size; ++i)
      results.at(i / 4).at((operation.result_byte + i) % 4) = {result.node, i};
  }
  write(to, results[0]);
  if (operations.front().result() == sass::FloatType::kDouble) write(to + 1, results[1]);
}

void ValueMachine::multiply(const sass::Product& product) {
  const Byte result = made(Kind::kProduct, Role::kResult, 0);
  graph_.nodes[result.node].type = product.d.type;
  for (const sass::Fragment* fragment : {&product.a, &product.b, &product.c}) {
    const unsigned size = sass::layout_of(fragment->type).size;
    for (unsigned top = size - 1; top < 4 * fragment->registers; top += size)
      connect(result, {read(fragment->at(top / 4)).at(top % 4), fragment->type, fragment != &product.c});
  }
  const uint32_t size = sass::layout_of(product.d.type).size;
  for (uint32_t i = 0; i < product.d.registers; ++i) {
    const auto byte = [&](uint32_t within) { return Byte{result.node, (4 * i + within) % size}; };
    write(product.d.at(i), {byte(0), byte(1), byte(2), byte(3)});
  }
}

void ValueMachine::overwrite(sass::Instruction instruction) {
  const std::optional<sass::Reg> first = sass::destination_of(instruction);
  if (first) write_all(*first, sass::destination_count(architecture_.sm, instruction), opaque());
  const bool of_warpgroup = sass::cooperation_of(instruction) == sass::Cooperation::kWgmma;
  if (!first || !(of_warpgroup || sass::accesses_memory(instruction))) return;
  for (uint32_t at = 0; at < register_bytes_; ++at) {
    const sass::Reg reg{static_cast<uint8_t>(at / 4)};
    if (sass::is_in_second_destination(instruction, reg)) state_[at] = opaque();
    // A product of integers has results from there on, but how many is not known.
    if (of_warpgroup && reg.number > first->number) state_[at] = either(state_[at], opaque(), Role::kChoice, at);
  }
}

// Memory.

ValueMachine::Pool ValueMachine::make_pool(Kind kind) {
  Pool pool;
  for (Byte& byte : pool) byte = added({kind});
  return pool;
}

ValueMachine::Pool& ValueMachine::stack_pool(int64_t base) {
  const auto [pool, is_new] = stack_pools_.try_emplace(base);
  if (is_new) pool->second = make_pool(Kind::kChoice);
  return pool->second;
}

ValueGraph::Byte ValueMachine::from_pool(const Pool& pool, unsigned size, unsigned byte) {
  const unsigned width = std::min(size, 8U);
  return pool.at(width - 1 + byte % width);
}

/// Accesses are aligned, so a byte keeps its place within the smaller of the two sizes.
void ValueMachine::to_pool(const Pool& pool, std::span<const Byte> data) {
  for (const unsigned size : {1U, 2U, 4U, 8U}) {
    const unsigned common = std::min<unsigned>(size, data.size());
    for (unsigned byte = 0; byte < size; ++byte) {
      for (unsigned from = byte % common; from < data.size(); from += common)
        connect(from_pool(pool, size, byte), {data[from]});
    }
  }
}

ValueGraph::Byte* ValueMachine::stack_byte(int64_t address) {
  if (address >= 0 || address < -kDeepestFollowed) return nullptr;
  const size_t index = register_bytes_ - address - 1;
  state_.resize(std::max(state_.size(), index + 1));
  return &state_[index];
}

sass::Access::Space ValueMachine::space_of(const sass::Access& access) const {
  using Space = sass::Access::Space;
  if (access.space != Space::kGeneric || access.base == sass::RZ) return access.space;
  if (is_on_stack(read(access.base)[0])) return Space::kLocal;
  return kind_of(read(access.base + 1)[0]) == Kind::kSharedWindow ? Space::kShared : Space::kGeneric;
}

/// With an index, the first element stands for those that were written without one.
ValueGraph::Byte ValueMachine::loaded_from_stack(const sass::Access& access, unsigned size, unsigned byte) {
  const Byte base = read(access.base)[0];
  if (!is_on_stack(base)) return opaque();
  const int64_t start = graph_[base].value, address = start + access.offset + byte;
  const Byte* const slot = stack_byte(address);
  const Byte fixed = slot != nullptr ? *slot : Byte();
  if (kind_of(base) == Kind::kIndexed || access.uniform || slot == nullptr)
    return either(fixed, from_pool(stack_pool(start), size, byte), Role::kChoice, byte);
  auto array = stack_pools_.upper_bound(address);
  const int64_t lowest = std::max(address - kLongestLocalArray, graph_[read(sass::kStackPointer)[0]].value);
  if (is_address(fixed) || array == stack_pools_.begin() || (--array)->first < lowest) return fixed;
  return either(fixed, from_pool(array->second, size, byte), Role::kChoice, byte);
}

ValueGraph::Byte ValueMachine::loaded(const sass::Access& access, unsigned size, unsigned byte) {
  const sass::Access::Space space = space_of(access);
  if (space == sass::Access::Space::kLocal) return loaded_from_stack(access, size, byte);
  const Byte as_it_is{made(Kind::kLoad, Role::kResult, 0).node, byte};
  if (space != sass::Access::Space::kShared) return as_it_is;
  graph_.nodes[as_it_is.node].value = 1;
  const Byte any = made(Kind::kChoice, Role::kResult, byte);
  connect(any, {.byte = from_pool(shared_, size, byte), .is_old = true});
  if (copies_to_shared_) connect(any, {.byte = as_it_is, .is_old = true});
  if (latest_shared_ != nullptr) connect(any, {from_pool(*latest_shared_, size, byte)});
  return any;
}

void ValueMachine::load(const sass::Access& access, sass::Reg to, unsigned size) {
  std::vector<Word> words((size + 3) / 4);
  for (unsigned byte = 0; byte < 4 * words.size(); ++byte) {
    words[byte / 4][byte % 4] = byte < size ? loaded(access, size, byte) : access.is_signed ? opaque() : zero_;
  }
  for (unsigned i = 0; to != sass::RZ && i < words.size(); ++i) write(to + i, words[i]);
}

void ValueMachine::note_store(std::span<const Byte> data) {
  std::vector<Byte>& all = graph_.stores[place_.offset];
  all.resize(data.size());
  for (uint32_t i = 0; i < data.size(); ++i) {
    if (kind_of(all[i]) == Kind::kUnset) all[i] = added({Kind::kChoice});
    connect(all[i], {data[i]});
  }
}

void ValueMachine::note_staged(std::span<const Byte> data) {
  if (!copies_from_shared_) return;
  graph_.staged.insert(place_.offset);
  note_store(data);
}

void ValueMachine::store(const sass::Access& access, const std::vector<Byte>& data) {
  const sass::Access::Space space = space_of(access);
  if (space == sass::Access::Space::kShared) {
    const auto [pool, is_new] = shared_since_.try_emplace(last_barrier_);
    if (is_new) pool->second = make_pool(Kind::kShared);
    latest_shared_ = &pool->second;
    to_pool(pool->second, data);
    return to_pool(shared_, data);
  }
  if (space != sass::Access::Space::kLocal) return note_store(data);
  const Byte base = read(access.base)[0];
  if (!is_on_stack(base)) return;
  const int64_t start = graph_[base].value;
  if (kind_of(base) == Kind::kIndexed || access.uniform || stack_byte(start + access.offset) == nullptr)
    return to_pool(stack_pool(start), data);
  for (uint32_t i = 0; i < data.size(); ++i) {
    Byte* const slot = stack_byte(start + access.offset + i);
    if (slot != nullptr) *slot = guard_ == sass::PT ? data[i] : either(*slot, data[i], Role::kChoice, i);
  }
}

std::vector<ValueGraph::Byte> ValueMachine::data_in(sass::Reg first, unsigned size) const {
  std::vector<Byte> data(size);
  for (unsigned i = 0; i < size; ++i) data[i] = read(first == sass::RZ ? first : first + i / 4)[i % 4];
  return data;
}

void ValueMachine::access_memory(const sass::Access& access, sass::Instruction instruction) {
  using Effect = sass::Access::Effect;
  const bool loads = access.kind == sass::Access::Kind::kLoad;
  if (const auto matrices = sass::matrix_registers(instruction)) {
    const auto [first, count] = *matrices;
    for (unsigned i = 0; i < count; ++i) loads ? load(access, first + i, 4) : store(access, data_in(first + i, 4));
    if (!loads) note_staged(data_in(first, 4 * count));
    return;
  }
  if (access.kind == sass::Access::Kind::kStore && access.effect == Effect::kReplace &&
      space_of(access) == sass::Access::Space::kShared)
    note_staged(data_in(access.data, access.size));
  if (loads && access.result != sass::RZ) return load(access, access.result, access.size);
  if (access.effect == Effect::kCompareAndSwap) {
    store(access, data_in(access.replacement, access.size));
  } else if (access.effect == Effect::kReplace || sass::atomic_float_type(architecture_, instruction)) {
    store(access, data_in(access.data, access.size));
  } else if (!loads && space_of(access) == sass::Access::Space::kShared) {
    store(access, std::vector(access.size, opaque()));
  }
  overwrite(instruction);
  write_all(access.result, (access.size + 3) / 4, opaque());
}

void ValueMachine::execute(Place place) {
  const sass::Instruction instruction = linked_.at(place.offset);
  place_ = place;
  guard_ = sass::guard_of(instruction);
  if (guard_ == !sass::PT) return;
  if (sass::kind_of(instruction) == sass::Kind::kBlockBarrier) last_barrier_ = place.offset;
  const std::optional<sass::Reg> to = sass::destination_of(instruction);
  if (const auto accesses = sass::accesses_of(architecture_, instruction); !accesses.empty()) {
    if (accesses.size() == 1) access_memory(accesses.front(), instruction);
  } else if (to) {
    if (const auto how = sass::move_of(architecture_, instruction)) {
      move(*how, *to);
    } else if (const auto operations = sass::float_operations(architecture_, instruction); !operations.empty()) {
      compute(operations, *to);
    } else if (const auto product = sass::product_of(architecture_, instruction)) {
      multiply(*product);
    } else {
      overwrite(instruction);
    }
  }
  if (sass::kind_of(instruction) == sass::Kind::kBranch) return;  // whose unused fields name P0
  std::erase_if(guarded_, [&](const auto& entry) { return sass::may_write(instruction, entry.second.guard); });
}

}  // namespace warpstop::rewrite
