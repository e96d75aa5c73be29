#include "runtime/debugger/requests/chain_subjects.h"

#include <algorithm>

#include "runtime/debugger/describe.h"
#include "runtime/expression/binder.h"
#include "runtime/expression/thread_view.h"
#include "support/text.h"

namespace warpstop::debugger {
namespace {

replay::Number number_of_type(const symbols::Type& type) {
  return type.kind == symbols::Type::Kind::kBool ? replay::Number::kUnknown : number_for(compare::element_of(type));
}

/// Finds the registers and the memory that an expression reads, and gives them to a chain.
class ChainSubject {
 public:
  ChainSubject(ValueChain& chain, const expression::ThreadView& view) : chain_(chain), view_(view) {}

  bool is_empty() const { return added_ == 0; }

  void add(const expression::Operand& operand) {
    using enum expression::Operand::Form;
    const replay::Number number = operand.is_register ? replay::Number::kUnknown : number_of_type(*operand.type);
    const uint64_t size = operand.type->is_scalar() ? operand.type->size : compare::element_of(*operand.type).size;
    if (operand.form == kComputed) add_term(operand.term);
    if (operand.form == kMemory) {
      if (operand.type->size > kMostBytes)
        throw Error("The value has {} bytes. Ask about one element of it.", operand.type->size);
      for (uint64_t at = 0; at < operand.type->size; at += size)
        add_memory(operand.storage, view_.compute(operand.term) + at, std::min(size, operand.type->size - at), number);
    }
    for (size_t i = 0; operand.form == kPieces && i < operand.pieces.size(); ++i) {
      const bool is_wide =
          size == 8 && i + 1 < operand.pieces.size() && word_at(operand.pieces[i]) && word_at(operand.pieces[i + 1]);
      add_piece(operand.pieces[i], is_wide ? word_at(operand.pieces[i + 1]) : std::nullopt,
                size == 8 && !is_wide ? replay::Number::kBits : number);
      i += is_wide ? 1 : 0;
    }
  }

 private:
  static constexpr uint64_t kMostBytes = 64;
  using PieceKind = symbols::Piece::Kind;

  /// None if the frame's value is on the stack.
  std::optional<replay::Word> word_at(const symbols::Piece& piece) const {
    using enum replay::Word::File;
    if (piece.kind == PieceKind::kSpill) return std::nullopt;
    replay::Word word{
        .file = std::array{kRegister, kUniform, kPredicate, kUniformPredicate}[static_cast<size_t>(piece.kind)],
        .doubt = replay::Doubt::kUnwritten,
        .index = piece.number};
    if (piece.kind == PieceKind::kRegister) {
      const symbols::RegisterHome home = view_.registers.home(piece.number);
      if (home.kind != symbols::RegisterHome::Kind::kRegister) return std::nullopt;
      word.index = home.value;
    }
    const std::vector<replay::Word>& written = chain_.own().log().registers;
    const auto found = std::ranges::find_if(written, [&](const replay::Word& each) { return each.same_place(word); });
    return found != written.end() ? *found : word;
  }

  void add_piece(const symbols::Piece& piece, std::optional<replay::Word> high, replay::Number number) {
    if (const std::optional<replay::Word> word = word_at(piece)) {
      ++added_;
      return chain_.add({*word, high, number, static_cast<uint8_t>(piece.offset)});
    }
    const symbols::RegisterHome home = view_.registers.home(piece.number);
    if (piece.kind != PieceKind::kSpill) {
      if (home.kind == symbols::RegisterHome::Kind::kLocal)
        add_memory(expression::Space::kLocal, home.value, 4, number);
    } else if (const auto base = view_.registers.read(view_.spaces.stop(), view_.thread, piece.number)) {
      add_memory(expression::Space::kLocal, *base + piece.offset, piece.size, number);
    }
  }

  void add_memory(expression::Space space, uint64_t address, uint64_t size, replay::Number number) {
    using enum expression::Term::Space;
    uint64_t bits = 0;
    view_.spaces.read(view_.thread, space, address, writable_bytes_of(bits).first(std::min<uint64_t>(size, 8)));
    for (const expression::Space window : {kShared, kLocal}) {
      if (space != kGeneric || address - view_.spaces.window(window) >= state::Windows::kSize) continue;
      address -= view_.spaces.window(space = window);
    }
    replay::Value value{{.bits = static_cast<uint32_t>(bits)}, {}, number};
    if (size == 8) value.high = {.bits = static_cast<uint32_t>(bits >> 32)};
    ++added_;
    if (space == kParameter || space == kConstant) {
      value.low = {.file = replay::Word::File::kConstant,
                   .bank = static_cast<uint8_t>(space == kConstant ? 3 : 0),
                   .index = static_cast<uint32_t>(address),
                   .bits = value.low.bits};
      return chain_.add(value);
    }
    using Logged = replay::Access::Space;
    const Logged logged = space == kShared ? Logged::kShared : space == kLocal ? Logged::kLocal : Logged::kGlobal;
    if (space == kShared && address < state::Windows::kSize)
      address += view_.spaces.stop().shape.rank_in_cluster(view_.thread.block) * state::Windows::kSize;
    chain_.add_memory({.space = logged, .size = static_cast<uint32_t>(size), .address = address}, value);
  }

  static std::optional<symbols::Piece> piece_in(const expression::Term& term) {
    const auto kind = static_cast<unsigned>(term.operation) - static_cast<unsigned>(expression::Operation::kRegister);
    constexpr std::array kKinds{PieceKind::kRegister, PieceKind::kPredicate, PieceKind::kUniformRegister,
                                PieceKind::kUniformPredicate};
    return kind < kKinds.size() ? std::optional(symbols::Piece{kKinds[kind], static_cast<uint32_t>(term.value)})
                                : std::nullopt;
  }

  void add_term(const expression::Term& term) {
    const bool is_float = term.type == expression::Machine::kF32 || term.type == expression::Machine::kF64;
    const replay::Number number = is_float ? replay::Number::kFloat : replay::Number::kUnknown;
    if (const auto piece = piece_in(term)) return add_piece(*piece, {}, number);
    if (term.operation == expression::Operation::kLoad)
      return add_memory(term.space, view_.compute(term.operands[0]), term.value, number);
    if (term.operation == expression::Operation::kJoin) {
      const auto low = piece_in(term.operands[0]), high = piece_in(term.operands[1]);
      if (low && high && word_at(*low) && word_at(*high)) return add_piece(*low, word_at(*high), number);
    }
    for (const expression::Term& operand : term.operands) add_term(operand);
  }

  ValueChain& chain_;
  const expression::ThreadView& view_;
  size_t added_ = 0;
};

}  // namespace

std::string add_expression(ValueChain& chain, Viewpoint& view, const expression::Expression& expression) {
  const expression::ThreadView thread{view.evaluator().spaces(), view.thread(), view.frame().registers};
  const expression::Binder binder(view.evaluator().names(view.frame().scope, view.frame().pc), expression,
                                  [&](const expression::Term& term) { return thread.compute(term); });
  const expression::Operand operand = expression::referent(binder.bind(binder.root()));
  const expression::Value value = thread.fetch(operand);
  const std::string text = printable(expression.text());
  if (!value.unavailable.empty()) throw Error("{} is unavailable: {}. Try \"info values\".", text, value.unavailable);
  ChainSubject subject(chain, thread);
  subject.add(operand);
  if (subject.is_empty())
    throw Error("{} is in no register and no memory now, so it cannot be followed. Try \"info values\".", text);
  const std::vector<replay::Word>& written = chain.own().log().registers;
  if (operand.is_register && operand.pieces.size() == 1 && operand.pieces[0].kind == symbols::Piece::Kind::kRegister) {
    // A register has no type, but the instruction that wrote it has.
    const auto is_it = [&](const replay::Word& word) {
      return register_name(word) == text.substr(1) && word.bits == value.bits();
    };
    if (const auto word = std::ranges::find_if(written, is_it);
        word != written.end() && chain.own().typed({*word}).is_floating())
      return fmt::format("{} = {}", text, chain.own().operand_text({*word}));
  }
  return fmt::format("{} = {}", text, expression::format_value(value, view.format()));
}

std::string add_next_operands(ValueChain& chain, Target& target, bool only_address) {
  using enum replay::Word::Role;
  Operations& own = chain.own();
  const replay::Step& next = own.log().next.value();
  std::vector<replay::Value> operands;
  for (const replay::Word& input : next.inputs) {
    const bool is_address = input.role == kAddress;
    if (input.role == kGuard || (only_address && !is_address) || replay::is_zero(input)) continue;
    const bool continues = !operands.empty() && !operands.back().high && operands.back().low.role == input.role &&
                           input.role != kOther && operands.back().low.file == input.file;
    if (continues && input.role != kData) {
      operands.back().high = input;
    } else {
      const bool is_float =
          next.name == "MUFU" || next.name.starts_with('D') || (next.name.starts_with('F') && next.name != "FLO");
      operands.push_back({input,
                          {},
                          input.is_predicate() ? replay::Number::kBool
                          : is_float           ? replay::Number::kFloat
                                               : replay::Number::kUnknown});
    }
  }
  const std::string pc = shown_address(target.symbols(), target.code().address_at(next.offset));
  if (operands.empty())
    throw Error("The next instruction, {} at {}, has no operands. Give an expression.", next.name, pc);
  std::string list;
  for (const replay::Value& operand : operands) {
    chain.add(operand, &next);
    list += (list.empty() ? "" : ", ") + own.operand_text(operand);
  }
  return fmt::format("{} at {} is about to use {}", next.name, pc, list);
}

}  // namespace warpstop::debugger
