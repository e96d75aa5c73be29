#include "runtime/symbols/type_reader.h"

#include <dwarf.h>

#include <algorithm>

#include "runtime/symbols/names.h"
#include "support/error.h"
#include "support/text.h"

namespace warpstop::symbols {
namespace {

using Kind = Type::Kind;

/// nvcc lowers C++ to C before it writes entries, so some names are mangled and anonymous types are numbered.
std::string source_name_of(const Die& die) {
  const std::string_view name = die.text(DW_AT_name);
  const bool numbered = name.starts_with("__C") && name.find_first_not_of("0123456789", 3) == std::string_view::npos;
  if (numbered) return {};
  // A class as a base, without the padding at its end.
  constexpr std::string_view kSubobject = "__SO__";
  if (name.starts_with(kSubobject))
    return Name::of_symbol(fmt::format("_Z{}", name.substr(kSubobject.size()))).qualified();
  return name.starts_with("_Z") ? Name::of_symbol(name).qualified() : printable(name);
}

TypeRef read_base_type(const Die& die) {
  Type type{.name = source_name_of(die), .size = die.number(DW_AT_byte_size).value_or(0)};
  const uint64_t encoding = die.number(DW_AT_encoding).value_or(0);
  if (type.size == 0 || type.size > 16 || (type.size & (type.size - 1)) != 0) return opaque_type(type.name, type.size);
  if (encoding == DW_ATE_float && (type.size == 1 || type.size == 16)) return opaque_type(type.name, type.size);
  type.kind = encoding == DW_ATE_float ? Kind::kFloat : Kind::kInteger;
  if (encoding == DW_ATE_boolean || type.name == "bool") return bool_type();
  type.is_signed = encoding == DW_ATE_signed || encoding == DW_ATE_signed_char;
  type.is_character = type.size == 1;
  return std::make_shared<const Type>(std::move(type));
}

TypeRef read_enum(const Die& die) {
  Type type{.kind = Kind::kEnum, .name = source_name_of(die), .size = die.number(DW_AT_byte_size).value_or(4)};
  if (type.size == 0 || type.size > 8) return opaque_type(type.name, type.size);
  for (const Die& child : die.children()) {
    const auto value = static_cast<int64_t>(child.number(DW_AT_const_value).value_or(0));
    type.enumerators.push_back({source_name_of(child), value});
    // The underlying type is not recorded.
    type.is_signed |= value < 0;
  }
  return std::make_shared<const Type>(std::move(type));
}

bool is_named_type(const Die& die) {
  const int tag = die.tag();
  return tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type ||
         tag == DW_TAG_enumeration_type || tag == DW_TAG_typedef;
}

bool fits_in(const Member& member, uint64_t size) {
  const uint64_t needed = member.bit_size == 0 ? member.type->size : divide_up(member.bit_offset + member.bit_size, 8);
  return member.offset <= size && needed <= size - member.offset;
}

}  // namespace

KnownValue known_value(uint64_t bits, const Type& type) {
  const bool negative = type.is_signed && static_cast<int64_t>(bits) < 0;
  Bytes bytes(std::min<uint64_t>(type.size, 16), std::byte(negative ? 0xff : 0));
  std::ranges::copy(bytes_of(bits).first(std::min(bytes.size(), sizeof bits)), bytes.begin());
  return {bytes};
}

// Without this, types that point to each other would own each other.
TypeReader::~TypeReader() {
  for (auto& [address, pointer] : pointers_) {
    if (!pointer.type->target->is_arithmetic()) pointer.type->target = void_type();
  }
}

TypeRef TypeReader::type_of(const Die& die) { return complete(die.reference(DW_AT_type)); }

TypeRef TypeReader::find(std::string_view name) {
  const Name typed = Name::parse(name);
  std::optional<Die> best;
  for (const Die& die : entries_.top_level()) {
    if (!is_named_type(die) || die.number(DW_AT_byte_size) == 0) continue;
    // Most entries have lost their namespaces, so either name may be the longer.
    const Name recorded = Name::parse(source_name_of(die));
    if (recorded.qualified() == name) return complete(die);
    const bool arguments_agree = name.ends_with('>') == recorded.components.back().ends_with('>');
    if (!best && arguments_agree && (typed.names(recorded) || recorded.names(typed))) best = die;
  }
  return best ? complete(best) : nullptr;
}

std::optional<Variable> TypeReader::find_enumerator(std::string_view name) {
  const Name typed = Name::parse(name);
  for (const Die& die : entries_.top_level()) {
    if (die.tag() != DW_TAG_enumeration_type) continue;
    const TypeRef type = complete(die);
    for (const Enumerator& enumerator : type->enumerators) {
      const Name recorded = Name::parse(enumerator.name);
      if (typed.names(recorded) || typed.names(Name::parse(type->name + "::" + recorded.components.back()))) {
        return Variable{std::string(name), Variable::Role::kGlobal, type, known_value(enumerator.value, *type)};
      }
    }
  }
  return std::nullopt;
}

TypeRef TypeReader::complete(const std::optional<Die>& die) {
  TypeRef type = read(die, 0);
  while (!unfinished_.empty()) {
    const Pointer pointer = unfinished_.back();
    unfinished_.pop_back();
    pointer.type->target = read(pointer.target, 0);
  }
  return type;
}

TypeRef TypeReader::read(const std::optional<Die>& die, unsigned depth) {
  if (!die) return void_type();
  if (const auto known = by_offset_.find(die->offset()); known != by_offset_.end()) return known->second;
  if (depth > DwarfEntries::kDeepest) throw Error("malformed debug information: types are nested {} deep", depth);
  TypeRef type;
  switch (die->tag()) {
    case DW_TAG_unspecified_type: type = void_type(); break;
    case DW_TAG_base_type: type = read_base_type(*die); break;
    case DW_TAG_enumeration_type: type = read_enum(*die); break;
    case DW_TAG_array_type: type = read_array(*die, depth + 1); break;
    case DW_TAG_pointer_type:
    case DW_TAG_reference_type:
    case DW_TAG_rvalue_reference_type: type = read_pointer(*die); break;
    case DW_TAG_typedef:
    case DW_TAG_const_type:
    case DW_TAG_volatile_type:
    case DW_TAG_restrict_type: type = read_variant(*die, depth + 1); break;
    case DW_TAG_structure_type:
    case DW_TAG_class_type:
    case DW_TAG_union_type: type = read_struct(*die, depth + 1); break;
    case DW_TAG_subroutine_type:
      type = std::make_shared<const Type>(
          Type{.kind = Kind::kFunction, .target = read(die->reference(DW_AT_type), depth + 1)});
      break;
    default: type = opaque_type(source_name_of(*die), die->number(DW_AT_byte_size).value_or(0));
  }
  return by_offset_[die->offset()] = type;
}

TypeRef TypeReader::read_pointer(const Die& die) {
  const Kind kind = die.tag() == DW_TAG_pointer_type ? Kind::kPointer : Kind::kReference;
  const auto type = std::make_shared<Type>(Type{.kind = kind, .size = 8, .target = void_type()});
  unfinished_.push_back(pointers_[type.get()] = {type, die.reference(DW_AT_type)});
  return type;
}

/// A typedef or a qualified type.
TypeRef TypeReader::read_variant(const Die& die, unsigned depth) {
  const TypeRef beneath = read(die.reference(DW_AT_type), depth);
  const auto type = std::make_shared<Type>(*beneath);
  if (die.tag() == DW_TAG_typedef) type->alias = source_name_of(die);
  type->is_const |= die.tag() == DW_TAG_const_type;
  type->is_volatile |= die.tag() == DW_TAG_volatile_type;
  if (const auto pointer = pointers_.find(beneath.get()); pointer != pointers_.end()) {
    unfinished_.push_back(pointers_[type.get()] = {type, pointer->second.target});
  }
  return type;
}

TypeRef TypeReader::read_array(const Die& die, unsigned depth) {
  TypeRef type = read(die.reference(DW_AT_type), depth);
  const std::vector<Die> dimensions = die.children();
  if (dimensions.size() > DwarfEntries::kDeepest) throw Error("an array has {} dimensions", dimensions.size());
  for (auto dimension = dimensions.rbegin(); dimension != dimensions.rend(); ++dimension) {
    const std::optional<uint64_t> last = dimension->number(DW_AT_upper_bound);
    type = array_of(type, dimension->number(DW_AT_count).value_or(last ? *last + 1 : 0));
  }
  return type;
}

TypeRef TypeReader::read_struct(const Die& die, unsigned depth) {
  Type type{.kind = Kind::kStruct, .name = source_name_of(die), .size = die.number(DW_AT_byte_size).value_or(0)};
  if (type.name == "__half" || type.name == "__nv_bfloat16") return builtin_type(type.name);
  if (type.size == 0) return opaque_type(type.name, 0);
  type.is_union = die.tag() == DW_TAG_union_type;
  for (const Die& child : die.children()) {
    if (child.tag() != DW_TAG_member) continue;
    Member member = read_member(child, depth);
    // nvcc makes up members for padding.
    if (member.name.starts_with("__nv_no_debug")) continue;
    if (fits_in(member, type.size)) type.members.push_back(std::move(member));
  }
  return std::make_shared<const Type>(std::move(type));
}

Member TypeReader::read_member(const Die& die, unsigned depth) {
  Member member{source_name_of(die), read(die.reference(DW_AT_type), depth)};
  const std::span<const Dwarf_Op> place = die.expression(DW_AT_data_member_location);
  member.offset = place.empty() ? 0 : place[0].number;
  if (member.name.starts_with("__b_")) {
    member.is_base = true;
    member.name = member.type->name;
  }
  if (const std::optional<uint64_t> bits = die.number(DW_AT_bit_size)) {
    // DWARF 2 counts from the top bit of a storage unit.
    const uint64_t unit = die.number(DW_AT_byte_size).value_or(member.type->size);
    const uint64_t lowest = 8 * (member.offset + unit) - die.number(DW_AT_bit_offset).value_or(0) - *bits;
    member.offset = lowest / 8;
    member.bit_offset = lowest % 8;
    member.bit_size = static_cast<uint32_t>(std::min<uint64_t>(*bits, 64));
  }
  return member;
}

}  // namespace warpstop::symbols
