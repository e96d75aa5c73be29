#include "runtime/symbols/register_map.h"

#include <algorithm>

#include "runtime/symbols/behaviour.h"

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

RegisterMap::RegisterMap(const cubin::Cubin& cubin) : cubin_(cubin) {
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

std::optional<std::vector<Piece>> RegisterMap::find(cubin::CodeAddress address, uint64_t name, uint64_t size) const {
  const cubin::Symbol* function = cubin_.function_at(address);
  if (function == nullptr || size == 0 || size > 16) return std::nullopt;
  const uint32_t pc = address.offset - function->address().offset;
  const auto range = entries_of(function->name).equal_range(unpack_register_name(name));
  std::vector<Entry> live;
  for (auto at = range.first; at != range.second; ++at) {
    if (at->second.start <= pc && pc <= at->second.end) live.push_back(at->second);
  }

  // A range starts at the entry of a block, or else at the instruction that writes the value, which has yet to run.
  // One instruction may write both words.
  const Behaviour next = behaviour_at(cubin_, address);
  const auto begins_in_register = [&](const Entry& entry) {
    return entry.start == pc && entry.piece.kind == Piece::Kind::kRegister;
  };
  const bool being_written = std::ranges::any_of(
      live, [&](const Entry& entry) { return begins_in_register(entry) && next.overwrites == entry.piece.number; });
  std::erase_if(live, [&](const Entry& entry) {
    if (entry.piece.kind == Piece::Kind::kRegister) return entry.start == pc && being_written;
    return entry.start == pc && (entry.piece.kind != Piece::Kind::kSpill || next.stores_local);
  });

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
