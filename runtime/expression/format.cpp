#include "runtime/expression/format.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "runtime/expression/float8.h"
#include "runtime/expression/operand.h"
#include "support/text.h"
#include "support/words.h"

namespace warpstop::expression {
namespace {

__extension__ using Wide = unsigned __int128;
__extension__ using SignedWide = __int128;

constexpr uint64_t kRepeatThreshold = 10;
constexpr unsigned kDeepestValue = 20;

Wide unsigned_in(ByteView bytes) {
  Wide result = 0;
  std::copy_n(bytes.begin(), std::min(bytes.size(), sizeof result), writable_bytes_of(result).begin());
  return result;
}

SignedWide signed_in(ByteView bytes) {
  const size_t spare = 8 * (sizeof(Wide) - std::clamp<size_t>(bytes.size(), 1, sizeof(Wide)));
  return static_cast<SignedWide>(unsigned_in(bytes) << spare) >> spare;
}

double float_in(const Type& type, uint64_t bits) {
  if (type.kind == Type::Kind::kFloat8) return float8_value(type.float8, bits);
  if (type.kind == Type::Kind::kBfloat16) return std::bit_cast<float>(static_cast<uint32_t>(bits << 16));
  if (type.size == 2) return half_value(bits);
  return type.size == 4 ? std::bit_cast<float>(static_cast<uint32_t>(bits)) : std::bit_cast<double>(bits);
}

/// With enough digits to tell it from its neighbours.
std::string float_text(const Type& type, uint64_t bits) {
  // With only two or three digits, 57344 would be 5.7e+04.
  if (type.kind == Type::Kind::kFloat8) return fmt::format("{:.9g}", float_in(type, bits));
  const int fraction = type.kind == Type::Kind::kBfloat16 ? 7 : type.size == 2 ? 10 : type.size == 4 ? 23 : 52;
  const double value = float_in(type, bits);
  if (std::isnan(value))
    return fmt::format("{}nan({:#x})", std::signbit(value) ? "-" : "", bits % (uint64_t{1} << fraction));
  return fmt::format("{:.{}g}", value, static_cast<int>(std::ceil(1 + (fraction + 1) * std::log10(2))));
}

std::string escaped(std::byte byte, char quote) {
  constexpr std::string_view kSpecial = "\a\b\f\n\r\t\v\\", kLetters = "abfnrtv\\";
  const auto c = static_cast<char>(byte);
  if (const size_t at = kSpecial.find(c); at != kSpecial.npos) return {'\\', kLetters[at]};
  if (c == quote) return {'\\', c};
  return c >= ' ' && c <= '~' ? std::string(1, c) : fmt::format("\\{:03o}", static_cast<unsigned>(byte));
}

std::string string_text(ByteView text) {
  std::string result = "\"";
  for (const std::byte byte : text) result += escaped(byte, '"');
  return result + '"';
}

std::string integer_text(ByteView bytes, bool is_signed) {
  return is_signed ? fmt::format("{}", signed_in(bytes)) : fmt::format("{}", unsigned_in(bytes));
}

std::string character_text(ByteView bytes, bool is_signed) {
  return fmt::format("{} '{}'", integer_text(bytes.first(1), is_signed), escaped(bytes[0], '\''));
}

std::string enum_text(const Type& type, ByteView bytes) {
  Wide rest = unsigned_in(bytes);
  std::string flags;
  bool all_flags = true;
  for (const auto& [name, value] : type.enumerators) {
    if (value == signed_in(bytes) || static_cast<Wide>(value) == unsigned_in(bytes)) return printable(name);
    all_flags = all_flags && std::popcount(static_cast<uint64_t>(value)) <= 1;
    if ((rest & value) != 0) flags += (flags.empty() ? "" : " | ") + printable(name);
    rest &= ~static_cast<Wide>(value);
  }
  if (!all_flags || flags.empty()) return integer_text(bytes, type.is_signed);
  return rest == 0 ? fmt::format("({})", flags) : fmt::format("({} | unknown: {:#x})", flags, rest);
}

/// Appends what is at an address, up to a NUL or the limit of elements. Throws an Error at a byte that cannot be read.
void append_string(Space space, uint64_t address, const Format& format, std::string& text) {
  while (text.size() < format.most_elements) {
    char next = 0;
    format.spaces->read(format.thread, space, address + text.size(), writable_bytes_of(next));
    if (next == 0) return;
    text += next;
  }
}

/// Whether it is UTF-8 with no control characters but white space. Its last character may be cut short.
bool is_text(std::string_view text, bool is_cut) {
  int awaited = 0;
  for (const unsigned char byte : text) {
    const int ones = std::countl_one(byte);
    const bool is_control = (byte < ' ' && (byte < '\t' || byte > '\r')) || byte == 0x7f;
    if (is_control || (awaited > 0) != (ones == 1) || ones > 4) return false;
    awaited = ones > 1 ? ones - 1 : awaited - ones;
  }
  return awaited == 0 || is_cut;
}

/// Kernels mostly use `char*` for bytes. Numbers often begin with a zero, so an empty string counts as bytes too.
bool points_to_bytes(const Value& pointer, const Format& format) {
  std::string text;
  try {
    append_string(pointer.space, pointer.bits(), format, text);
  } catch (const Error&) {
    if (text.empty()) return false;  // so that the bad address is reported
  }
  return text.empty() || !is_text(text, text.size() == format.most_elements);
}

uint64_t run_length(ByteView bytes, uint64_t size) {
  uint64_t count = 1;
  while ((count + 1) * size <= bytes.size() && std::ranges::equal(bytes.first(size), bytes.subspan(count * size, size)))
    ++count;
  return count;
}

class Formatter {
 public:
  explicit Formatter(const Format& format)
      : format_(format), budget_(format.most_elements), wants_text_(format.letter == 's') {
    if (format_.letter == 's') format_.letter = 0;
  }

  std::string text(const Value& value, unsigned depth = 0) {
    const Type& type = *value.type;
    if (!value.unavailable.empty()) return fmt::format("<unavailable: {}>", printable(value.unavailable));
    if (depth > kDeepestValue) return "{...}";
    if (type.kind == Type::Kind::kVoid) return "void";
    if (type.changes_type) return readings(value, depth);
    if (type.kind == Type::Kind::kStruct) return structure(value, depth);
    if (type.kind == Type::Kind::kArray) return array(value, depth);
    if (type.kind == Type::Kind::kReference) return reference(value, depth);
    if (type.kind == Type::Kind::kOpaque || value.bytes.empty()) return opaque(value, depth);
    if (format_.letter != 0) return in_letter(value);
    if (type.kind == Type::Kind::kPointer) return pointer(value, depth);
    if (type.is_floating()) return float_text(type, value.bits());
    if (type.kind == Type::Kind::kEnum) return enum_text(type, value.bytes);
    if (type.kind == Type::Kind::kBool && value.bits() < 2) return value.bits() != 0 ? "true" : "false";
    return type.is_character ? character_text(value.bytes, type.is_signed) : integer_text(value.bytes, type.is_signed);
  }

 private:
  std::string in_letter(const Value& value) const {
    const Type& type = *value.type;
    const Wide bits = unsigned_in(value.bytes);
    switch (format_.letter) {
      case 'd': return integer_text(value.bytes, true);
      case 'u': return integer_text(value.bytes, false);
      case 'o': return fmt::format("{:#o}", bits);
      case 't': return fmt::format("{:b}", bits);
      case 'z': return fmt::format("0x{:0{}x}", bits, 2 * type.size);
      case 'c': return character_text(value.bytes, type.is_signed || !type.is_integral());
      case 'f':
        if (value.is_register) return float_text(*symbols::float_type(4), value.bits());
        return type.is_floating() ? float_text(type, value.bits()) : integer_text(value.bytes, type.is_signed);
      default: return fmt::format("{:#x}", bits);
    }
  }

  std::string pointer(const Value& value, unsigned depth) const {
    const std::string space = value.space == Space::kGeneric ? "" : std::string(space_name(value.space)) + " ";
    const std::string address = fmt::format("{:#x}", value.bits());
    if (!value.label.empty()) {
      return fmt::format("{}{} <{}>", format_.pointer_type ? "(void (*)()) " : "", address, printable(value.label));
    }
    if (value.type->target->is_character && value.type->target->name == "char" && format_.spaces != nullptr &&
        value.bits() != 0 && (wants_text_ || !points_to_bytes(value, format_))) {
      uint64_t size = 0;
      return space + address + " " + format_string(value.space, value.bits(), format_, size);
    }
    if (!format_.pointer_type || depth > 0) return space + address;
    return fmt::format("({}{}) {}", space, printable(symbols::type_name(*value.type)), address);
  }

  std::string reference(const Value& value, unsigned depth) {
    std::string result = fmt::format("@{:#x}", value.bits());
    if (format_.pointer_type && depth == 0)
      result = fmt::format("({}) {}", printable(symbols::type_name(*value.type)), result);
    const TypeRef& target = value.type->target;
    // What refers to itself would never end, so references inside what one refers to show only their addresses.
    if (format_.spaces == nullptr || in_reference_ || target->size > kLargestValue) return result;
    Value referred{target, Bytes(target->size)};
    try {
      format_.spaces->read(format_.thread, Space::kGeneric, value.bits(), referred.bytes);
    } catch (const Error& error) {
      return fmt::format("{}: <error: {}>", result, error.what());
    }
    in_reference_ = true;
    result += ": " + text(referred, depth + 1);
    in_reference_ = false;
    return result;
  }

  std::string opaque(const Value& value, unsigned depth) {
    const uint64_t size = value.bytes.size(), unit = size % 4 == 0 ? 4 : 1;
    if (size == 0) return "<incomplete type>";
    const char letter = std::exchange(format_.letter, format_.letter == 0 ? 'x' : format_.letter);
    const bool is_word = size == 4 || size == 8;
    const TypeRef element = letter == 'f' && unit == 4 ? symbols::float_type(is_word ? size : 4)
                                                       : symbols::integer_type(is_word ? size : unit, false);
    const std::string words = text({is_word ? element : symbols::array_of(element, size / unit), value.bytes}, depth);
    format_.letter = letter;
    return letter == 0 ? words + " <unknown type>" : words;
  }

  std::string structure(const Value& value, unsigned depth) {
    std::string result;
    for (const symbols::Member& member : value.type->members) {
      const std::string name = printable(member.name);
      result += result.empty() ? "{" : ", ";
      result += member.is_base ? "<" + name + "> = " : name.empty() ? "" : name + " = ";
      result += text(member_value(value, member), depth + 1);
    }
    return result.empty() ? "{<No data fields>}" : result + "}";
  }

  std::string readings(const Value& value, unsigned depth) {
    if (std::ranges::all_of(value.bytes, [](std::byte byte) { return byte == std::byte{}; }))
      return "<zero of a type that is not known, or not in use>";
    std::string result;
    for (const symbols::Member& member : value.type->members) {
      result += result.empty() ? "" : " or ";
      result += printable(member.name) + " = " + text(member_value(value, member), depth + 1);
    }
    return "<type not known: " + result + ">";
  }

  static Value member_value(const Value& whole, const symbols::Member& member) {
    const uint64_t size = member.bit_size != 0 ? divide_up(member.bit_offset + member.bit_size, 8) : member.type->size;
    if (!device::Range{0, whole.bytes.size()}.contains(member.offset, size) || member.bit_size > 64) {
      return {member.type, {}, "it lies outside its struct"};
    }
    const ByteView bytes = ByteView(whole.bytes).subspan(member.offset, size);
    if (member.bit_size == 0) return {member.type, Bytes(bytes.begin(), bytes.end())};
    const auto bits =
        static_cast<uint64_t>(unsigned_in(bytes) >> member.bit_offset) & UINT64_MAX >> (64 - member.bit_size);
    return Value::of_bits(member.type, member.type->is_signed ? sign_extended(bits, member.bit_size) : bits);
  }

  std::string array(const Value& value, unsigned depth) {
    const TypeRef& element = value.type->target;
    if (element->is_character && format_.letter == 0 && !value.bytes.empty()) return characters(value.bytes);
    std::string result;
    for (ByteView rest = value.bytes; element->size != 0 && rest.size() >= element->size;) {
      if (budget_ == 0) return "{" + result + "...}";
      const uint64_t run = run_length(rest, element->size), budget_before = budget_;
      result +=
          (result.empty() ? "" : ", ") + text({element, Bytes(rest.begin(), rest.begin() + element->size)}, depth + 1);
      const bool folded = run >= kRepeatThreshold;
      if (folded) result += fmt::format(" <repeats {} times>", run);
      budget_ = std::min(budget_, budget_before - std::min(budget_before, folded ? kRepeatThreshold : 1));
      rest = rest.subspan((folded ? run : 1) * element->size);
    }
    return "{" + result + "}";
  }

  std::string characters(ByteView rest) {
    if (rest.back() == std::byte{}) rest = rest.first(rest.size() - 1);
    std::vector<std::string> parts;
    while (!rest.empty() && budget_ != 0) {
      size_t size = 0;
      while (size < std::min<uint64_t>(rest.size(), budget_) && run_length(rest.subspan(size), 1) < kRepeatThreshold)
        ++size;
      const uint64_t taken = size != 0 ? size : run_length(rest, 1);
      parts.push_back(size != 0 ? string_text(rest.first(size))
                                : fmt::format("'{}' <repeats {} times>", escaped(rest[0], '\''), taken));
      budget_ -= std::min(budget_, size != 0 ? size : kRepeatThreshold);
      rest = rest.subspan(taken);
    }
    return (parts.empty() ? "\"\"" : comma_list(parts)) + (rest.empty() ? "" : "...");
  }

  Format format_;
  uint64_t budget_;  ///< elements that may still be shown
  bool wants_text_;
  bool in_reference_ = false;
};

/// The same type with the name at its core replaced, so that C's declarator syntax wraps round it.
TypeRef expanded(const TypeRef& type, unsigned depth = 0) {
  // In malformed debug information, a pointer can point to itself.
  if (depth > kDeepestExpression) throw Error("The type is nested more than {} deep.", kDeepestExpression);
  Type copy = *type;
  copy.alias.clear();
  if (type->kind == Type::Kind::kPointer || type->kind == Type::Kind::kReference || type->kind == Type::Kind::kArray) {
    copy.target = expanded(type->target, depth + 1);
  } else if (type->kind == Type::Kind::kEnum) {
    std::vector<std::string> items;
    int64_t next = 0;
    for (const auto& [name, value] : type->enumerators) {
      items.push_back(value == next ? name : fmt::format("{} = {}", name, value));
      next = static_cast<int64_t>(static_cast<uint64_t>(value) + 1);
    }
    copy.name = printable(fmt::format("enum {}{}{{{}}}", type->name, type->name.empty() ? "" : " ", comma_list(items)));
  } else if (type->kind == Type::Kind::kStruct) {
    std::string bases, members;
    for (const symbols::Member& member : type->members) {
      if (member.is_base) {
        bases += (bases.empty() ? ": " : ", ") + member.name;
      } else {
        members += fmt::format("    {}{};\n", printable(symbols::type_name(*member.type, member.name)),
                               member.bit_size != 0 ? fmt::format(" : {}", member.bit_size) : "");
      }
    }
    const std::string head = type->name + (type->name.empty() ? "" : " ") + bases + (bases.empty() ? "" : " ");
    copy.name = fmt::format("{} {}{{\n{}}}", type->is_union ? "union" : "struct", printable(head), members);
  } else {
    copy.name = printable(copy.name);
  }
  return std::make_shared<const Type>(std::move(copy));
}

}  // namespace

std::string format_value(const Value& value, const Format& format) { return Formatter(format).text(value); }

std::string format_string(Space space, uint64_t address, const Format& format, uint64_t& size) {
  std::string text;
  const auto in_quotes = [&] { return string_text(std::as_bytes(std::span(text))); };
  try {
    append_string(space, address, format, text);
  } catch (const Error& error) {
    size = text.size();
    return fmt::format("{}<error: {}>", text.empty() ? "" : in_quotes(), error.what());
  }
  const bool is_whole = text.size() < format.most_elements;
  size = text.size() + (is_whole ? 1 : 0);
  return in_quotes() + (is_whole ? "" : "...");
}

std::string read_string(Space space, uint64_t address, const Format& format) {
  std::string text;
  append_string(space, address, format, text);
  return text;
}

std::string describe_type(const TypeRef& type) { return symbols::type_name(*expanded(type)); }

long double number_in(const Value& value) {
  if (value.type->is_floating()) return float_in(*value.type, value.bits());
  return value.type->is_signed ? static_cast<long double>(signed_in(value.bytes))
                               : static_cast<long double>(unsigned_in(value.bytes));
}

}  // namespace warpstop::expression
