#pragma once

// Executes instructions on the nodes of a ValueGraph, in place of numbers.

#include <array>
#include <unordered_map>

#include "instrumentation/rewrite/checks/value_graph.h"
#include "instrumentation/sass/moves.h"
#include "instrumentation/sass/products.h"

namespace warpstop::rewrite {

class ValueMachine {
 public:
  using Byte = ValueGraph::Byte;
  /// The bytes of the registers, and then those of the stack from its top down. Any beyond the end are unset.
  using State = std::vector<Byte>;
  /// An instruction, and the chain of calls that led to it.
  struct Place {
    uint32_t context = 0;
    KernelOffset offset = 0;
    bool in_helper = false;
  };

  ValueMachine(const LinkedKernel& linked, ValueGraph& graph);

  const State& state() const { return state_; }
  /// The state of the threads in which the guard of the last instruction holds.
  State state_under_guard() const;
  void start_from(State state);
  void execute(Place place);
  void probe(Place place, std::span<const sass::Reg> registers);
  /// For a call that is not followed.
  void forget_result();
  /// Adds a state to what has come to a place before, and returns whether that has changed.
  bool merge(Place place, State& known, const State& arriving);

 private:
  using Kind = ValueGraph::Node::Kind;
  using Word = std::array<Byte, 4>;
  /// What makes a node at a place, which it does only once.
  enum class Role : uint8_t { kMerge, kGuard, kResult, kChoice };
  /// Memory whose addresses are not known. It has a node for each byte of an aligned load of 1, 2, 4 and 8.
  using Pool = std::array<Byte, 15>;
  struct GuardedWrite {
    sass::Pred guard;
    Word word;
  };

  static Byte single(Kind kind) { return {static_cast<uint32_t>(kind), 0}; }
  Kind kind_of(Byte byte) const { return graph_[byte].kind; }
  bool is_on_stack(Byte byte) const { return kind_of(byte) == Kind::kStack || kind_of(byte) == Kind::kIndexed; }
  bool is_address(Byte byte) const { return is_on_stack(byte) || kind_of(byte) == Kind::kSharedWindow; }
  Byte opaque() const { return single(place_.in_helper ? Kind::kLibrary : Kind::kOpaque); }
  Byte added(ValueGraph::Node node);
  Byte valued(Kind kind, int64_t value);
  Byte made(Kind kind, Role role, uint32_t number);
  void connect(Byte to, ValueGraph::Input input);
  Byte either(Byte one, Byte other, Role role, uint32_t number);
  Word constant(uint32_t value);
  std::optional<uint8_t> value_of(Byte byte) const;
  std::optional<uint32_t> value_of(const Word& word) const;

  Word read(sass::Reg reg) const;
  Word read(const sass::FloatOperand& operand, unsigned word = 0);
  void write(sass::Reg reg, const Word& word);
  void write_all(sass::Reg first, unsigned count, Byte byte);

  void move(const sass::Move& move, sass::Reg to);
  Word moved(const sass::Move& move, const std::vector<Word>& sources, unsigned word);
  Byte logic(uint32_t table, const std::array<Byte, 3>& sources, bool has_sign);
  Word sum(std::vector<Word> terms, uint32_t factor);
  std::optional<Word> address_sum(std::span<const Word> terms);

  ValueGraph::Input number_in(const Word& top, unsigned byte, sass::FloatType type) const;
  void compute(const std::vector<sass::FloatOperation>& operations, sass::Reg to);
  void multiply(const sass::Product& product);
  void overwrite(sass::Instruction instruction);

  Pool make_pool(Kind kind);
  Pool& stack_pool(int64_t base);
  static Byte from_pool(const Pool& pool, unsigned size, unsigned byte);
  void to_pool(const Pool& pool, std::span<const Byte> data);
  Byte* stack_byte(int64_t address);
  Byte loaded(const sass::Access& access, unsigned size, unsigned byte);
  Byte loaded_from_stack(const sass::Access& access, unsigned size, unsigned byte);
  sass::Access::Space space_of(const sass::Access& access) const;
  void load(const sass::Access& access, sass::Reg to, unsigned size);
  void note_store(std::span<const Byte> data);
  void note_staged(std::span<const Byte> data);
  void store(const sass::Access& access, const std::vector<Byte>& data);
  std::vector<Byte> data_in(sass::Reg first, unsigned size) const;
  void access_memory(const sass::Access& access, sass::Instruction instruction);

  const LinkedKernel& linked_;
  const sass::Architecture& architecture_;
  ValueGraph& graph_;
  const size_t register_bytes_;
  bool copies_to_shared_ = false, copies_from_shared_ = false;
  std::map<std::pair<Kind, int64_t>, Byte> valued_;
  std::map<std::pair<uint64_t, uint32_t>, Byte> made_;
  Byte zero_;
  Pool shared_;
  std::map<KernelOffset, Pool> shared_since_;  ///< what is stored there after each block barrier
  KernelOffset last_barrier_ = 0;
  const Pool* latest_shared_ = nullptr;
  std::map<int64_t, Pool> stack_pools_;

  Place place_;
  sass::Pred guard_;
  State state_;
  /// An instruction under the same guard sees just what was written, and none of the register's earlier value.
  std::unordered_map<uint8_t, GuardedWrite> guarded_;
};

}  // namespace warpstop::rewrite
