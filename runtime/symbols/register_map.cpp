#include "runtime/symbols/register_map.h"

#include <algorithm>

#include "instrumentation/sass/effects.h"

namespace warpstop::symbols {

std::optional<Piece> decode_machine_register(uint64_t code) {
  enum : uint64_t { kPredicate = 2, kHalf = 4, kFull = 5, kSpill = 7, kUniformPredicate = 9, kUniformHalf, kUniform };
  const auto value = static_cast<uint32_t>(code & 0xffffff);
  switch (code >> 24) {
    case kFull: return Piece{Piece::Kind::kRegister, value};
    case kHalf: return Piece{Piece::Kind::kRegister, value / 2, value % 2 * 2, 2};
    case kUniform: return Piece{Piece::Kind::kUniformRegister, value};
    case kUniformHalf: return Piece{Piece::Kind::kUniformRegister, value / 2, value % 2 * 2, 2};
    case kPredicate: return Piece{Piece::Kind::kPredicate, value};
    case kUniformPredicate: return Piece{Piece::Kind::kUniformPredicate, value};
    case kSpill: return Piece{Piece::Kind::kSpill, value >> 16, value & 0xffff};
    default: return std::nullopt;
  }
}

RegisterMap::RegisterMap(SourceMap& map) : map_(map) {
  const cubin::Cubin& cubin = map.cubin();
  const std::optional<uint32_t> section = cubin.find_section(".nv_debug_info_reg_sass");
  if (!section) return;
  for (ByteReader reader(cubin.sections()[*section].data, "register map"); !reader.at_end();) {
    const std::string_view function = reader.string();
    unread_.emplace(function, reader);
    read_entries(reader, nullptr);
  }
}

void RegisterMap::read_entries(ByteReader& reader, Entries* entries) {
  for (auto count = reader.read<uint32_t>(); count > 0; --count) {
    const uint32_t word = reader.read<uint32_t>() & 3;
    const std::string_view name = reader.string();
    const std::optional<Piece> piece = decode_machine_register(reader.read<uint32_t>());
    const auto start = reader.read<uint32_t>();
    const auto end = reader.read<uint32_t>();
    if (entries != nullptr && piece) entries->emplace(name, Entry{word, *piece, start, end});
  }
}

const RegisterMap::Entries& RegisterMap::entries_of(std::string_view function) const {
  const auto [known, is_new] = read_.try_emplace(function);
  if (const auto found = unread_.find(function); is_new && found != unread_.end()) {
    ByteReader reader = found->second;
    read_entries(reader, &known->second);
  }
  return known->second;
}

/// A range goes by addresses too: it runs on through a branch in which the value is dead, whatever that does with its
/// register. So this looks at the instructions between the value's arrival and an address.
bool RegisterMap::is_overwritten(const Entry& entry, std::string_view name, cubin::CodeAddress address,
                                 uint32_t size) const {
  if (entry.piece.kind != Piece::Kind::kRegister) return false;
  const Flow& flow = map_.flow(address.section);
  const uint32_t base = map_.function_start(address).offset, bytes = ((1U << size) - 1) << entry.piece.offset;
  std::vector<bool> seen(flow.size());
  for (std::vector<uint32_t> pending = flow.predecessors(address.offset / kInstructionSize); !pending.empty();) {
    const uint32_t number = pending.back(), offset = number * kInstructionSize - base;
    pending.pop_back();
    if (!entry.covers(offset) || offset == entry.start || seen[number]) continue;
    seen[number] = true;
    const Behaviour& before = flow.behaviour(number);
    const bool in_first = before.overwrites && entry.piece.number - *before.overwrites < before.overwritten_count;
    const bool in_second =
        sass::is_in_second_destination(flow.code()[number], {static_cast<uint8_t>(entry.piece.number)});
    if ((in_first && (bytes & ~before.kept_bytes) != 0) || in_second) {
      if (std::ranges::count(map_.ptx().code(address.section).statement_of(number).results, name) == 0) return true;
    } else {
      pending.insert(pending.end(), flow.predecessors(number).begin(), flow.predecessors(number).end());
    }
  }
  return false;
}

/// Where blocks are out of order, ptxas may lose sight of a value between two of its ranges and reuse the register.
/// This follows each path back through the ranges, and tells whether one comes from code that has none.
bool RegisterMap::has_gap(const Entry& entry, std::string_view name, cubin::CodeAddress address) const {
  const Flow& flow = map_.flow(address.section);
  const cubin::Symbol& function = *map_.cubin().function_at(address);
  const auto [first, end] = entries_of(function.name).equal_range(name);
  const auto is_covered = [&, first = first, end = end](uint32_t number) {
    return std::any_of(first, end, [&](const auto& other) {
      return other.second.word == entry.word &&
             other.second.covers(number * kInstructionSize - function.address().offset);
    });
  };
  std::vector<bool> seen(flow.size());
  for (std::vector<uint32_t> pending = flow.predecessors(address.offset / kInstructionSize); !pending.empty();) {
    const uint32_t number = pending.back();
    pending.pop_back();
    if (seen[number] || std::ranges::count(map_.ptx().code(address.section).statement_of(number).results, name) != 0)
      continue;
    seen[number] = true;
    if (is_covered(number)) {
      pending.insert(pending.end(), flow.predecessors(number).begin(), flow.predecessors(number).end());
    } else if (flow.behaviour(number).is_jump) {
      return true;
    }
  }
  return false;
}

std::vector<RegisterMap::Entry> RegisterMap::live_entries(cubin::CodeAddress address, std::string_view name) const {
  const cubin::Symbol* function = map_.cubin().function_at(address);
  if (function == nullptr) return {};
  const uint32_t base = function->address().offset, pc = address.offset - base;
  std::vector<Entry> all;
  for (auto [at, end] = entries_of(function->name).equal_range(name); at != end; ++at) all.push_back(at->second);

  // A range starts where a value flows into a block, or else at the instruction that writes it, which has yet to run.
  const Behaviour next = behaviour_at(map_.cubin(), address);
  const std::vector<uint32_t>& before = map_.flow(address.section).predecessors(address.offset / kInstructionSize);
  const auto flows_in = [&](const Entry& entry) {
    return !before.empty() && std::ranges::all_of(before, [&](uint32_t from) {
      const auto holds_it = [&](const Entry& other) {
        return other.piece == entry.piece && other.covers(from * kInstructionSize - base);
      };
      return map_.flow(address.section).behaviour(from).is_jump && std::ranges::any_of(all, holds_it);
    });
  };
  // One instruction may write both words.
  const bool being_written = std::ranges::any_of(all, [&](const Entry& entry) {
    return entry.start == pc && entry.piece.kind == Piece::Kind::kRegister && next.overwrites == entry.piece.number &&
           !flows_in(entry);
  });
  std::erase_if(all, [&](const Entry& entry) {
    if (entry.start != pc) return !entry.covers(pc);
    if (entry.piece.kind == Piece::Kind::kRegister) return being_written;
    return entry.piece.kind != Piece::Kind::kSpill || next.stores_local;
  });
  return all;
}

std::vector<std::vector<Piece>> RegisterMap::find_all(cubin::CodeAddress address, std::string_view name,
                                                      uint64_t size) const {
  if (size == 0 || size > 16) return {};
  const std::vector<Entry> live = live_entries(address, name);
  std::vector<std::vector<Piece>> by_word(divide_up(size, 4));
  size_t most = 0;
  for (const Entry& entry : live) {
    if (entry.word >= by_word.size()) continue;
    Piece piece = entry.piece;
    piece.size = static_cast<uint32_t>(std::min<uint64_t>(4, size - 4 * uint64_t{entry.word}));
    if (piece.size <= entry.piece.size && !is_overwritten(entry, name, address, piece.size) &&
        !has_gap(entry, name, address))
      by_word[entry.word].push_back(piece);
    most = std::max(most, by_word[entry.word].size());
  }
  std::vector<std::vector<Piece>> places(most);
  for (const std::vector<Piece>& choices : by_word) {
    if (choices.empty()) return {};
    for (size_t i = 0; i < most; ++i) places[i].push_back(choices[std::min(i, choices.size() - 1)]);
  }
  return places;
}

}  // namespace warpstop::symbols
