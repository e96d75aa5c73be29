#include "runtime/symbols/register_map.h"

#include <algorithm>

namespace warpstop::symbols {
namespace {

std::string unpack_register_name(uint64_t name) {
  std::string text;
  for (; name != 0; name >>= 8) text.insert(text.begin(), static_cast<char>(name));
  return text;
}

}  // namespace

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

std::optional<std::vector<Piece>> RegisterMap::find(cubin::CodeAddress address, uint64_t name, uint64_t size) const {
  if (size == 0 || size > 16) return std::nullopt;
  const std::vector<Entry> live = live_entries(address, unpack_register_name(name));
  std::vector<Piece> pieces;
  for (uint32_t word = 0; 4 * word < size; ++word) {
    const auto found = std::ranges::find(live, word, &Entry::word);
    const auto wanted = static_cast<uint32_t>(std::min<uint64_t>(4, size - 4 * word));
    if (found == live.end() || found->piece.size < wanted) return std::nullopt;
    pieces.push_back(found->piece);
    pieces.back().size = wanted;
  }
  return pieces;
}

}  // namespace warpstop::symbols
