#include "tools/cli/launchers/kernel_argument.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <filesystem>
#include <random>

#include "runtime/compare/buffers.h"
#include "runtime/expression/term.h"
#include "support/error.h"
#include "support/files.h"
#include "support/npy_reader.h"
#include "support/text.h"
#include "support/words.h"

namespace warpstop::cli {
namespace {

constexpr uint64_t kLargestBuffer = uint64_t{16} << 30;

struct ElementType {
  std::string_view name;
  unsigned size;
  unsigned precision = 0;  ///< bits in a float's significand; 0 for an integer

  bool is_signed() const { return name[0] == 'i'; }
};

constexpr std::array<ElementType, 12> kElementTypes{{{"i8", 1},
                                                     {"i16", 2},
                                                     {"i32", 4},
                                                     {"i64", 8},
                                                     {"u8", 1},
                                                     {"u16", 2},
                                                     {"u32", 4},
                                                     {"u64", 8},
                                                     {"f16", 2, 11},
                                                     {"bf16", 2, 8},
                                                     {"f32", 4, 24},
                                                     {"f64", 8, 53}}};

const ElementType& element_type(std::string_view name) {
  for (const ElementType& type : kElementTypes) {
    if (type.name == name) return type;
  }
  throw Error("\"{}\" is not a type; there are i8, i16, i32, i64, u8, u16, u32, u64, f16, bf16, f32 and f64", name);
}

uint64_t float_bits(const ElementType& type, double value) {
  if (type.size == 2) return expression::short_float_bits(value, static_cast<int>(type.precision) - 1);
  return type.size == 4 ? std::bit_cast<uint32_t>(static_cast<float>(value)) : std::bit_cast<uint64_t>(value);
}

uint64_t parse_float_element(const ElementType& type, const std::string& text) {
  char* end = nullptr;
  errno = 0;
  const double value = type.size == 4 ? std::strtof(text.c_str(), &end) : std::strtod(text.c_str(), &end);
  const std::string_view rest = end;
  if (end == text.c_str() || !(rest.empty() || rest == "f")) throw Error("\"{}\" is not a number", text);
  const uint64_t bits = float_bits(type, value);
  const bool overflowed = bits == float_bits(type, std::copysign(INFINITY, value));
  if (overflowed && (errno == ERANGE || std::isfinite(value))) throw Error("{} does not fit in {}", text, type.name);
  return bits;
}

uint64_t parse_element(const ElementType& type, std::string_view text) {
  if (type.precision != 0) return parse_float_element(type, std::string(text));
  const bool negative = text.starts_with('-');
  const uint64_t size = parse_number(text.substr(negative || text.starts_with('+') ? 1 : 0), "the value", UINT64_MAX);
  const uint64_t all_ones = UINT64_MAX >> (64 - 8 * type.size);
  uint64_t most = negative ? 0 : all_ones;  // hexadecimal may give any bit pattern
  if (type.is_signed() && !text.starts_with("0x")) most = all_ones / 2 + (negative ? 1 : 0);
  if (size > most) throw Error("{} does not fit in {}", text, type.name);
  return negative ? -size : size;
}

template <typename BitsAt>
Bytes generate_elements(const ElementType& type, uint64_t count, BitsAt bits_at) {
  Bytes bytes(count * type.size);
  for (uint64_t at = 0; at < count; ++at) {
    const uint64_t bits = bits_at(at);
    std::memcpy(&bytes[at * type.size], &bits, type.size);
  }
  return bytes;
}

Bytes parse_elements(const ElementType& type, std::string_view list) {
  Bytes bytes;
  for (const std::string_view element : split(list, ',')) {
    const uint64_t bits = parse_element(type, trim(element));
    append(bytes, bytes_of(bits).first(type.size));
  }
  return bytes;
}

/// A pipe or a device has no size, and may have no end.
Bytes file_contents(const std::filesystem::path& path, uint64_t size) {
  const auto check = [&](uint64_t found) {
    if (found != size) throw Error("the file has {} bytes, and the buffer {}", found, size);
  };
  if (std::error_code ignored; is_regular_file(path, ignored)) check(file_size(path));
  Bytes bytes = read_file(path, size);
  check(bytes.size());
  return bytes;
}

Bytes buffer_contents(const ElementType& type, uint64_t count, std::string_view value, size_t index) {
  if (value == "iota") {
    return generate_elements(
        type, count, [&](uint64_t at) { return type.precision == 0 ? at : float_bits(type, static_cast<double>(at)); });
  }
  if (value == "random") {
    std::mt19937_64 random(index);
    const int precision = static_cast<int>(type.precision);
    return generate_elements(type, count, [&](uint64_t) {
      return precision == 0 ? random() : float_bits(type, std::ldexp(random() >> (64 - precision), -precision));
    });
  }
  if (value.starts_with('@')) return file_contents(value.substr(1), count * type.size);
  Bytes bytes = parse_elements(type, value);
  if (bytes.size() == type.size) {
    const uint64_t bits = parse_element(type, value);
    return generate_elements(type, count, [&](uint64_t) { return bits; });
  }
  if (bytes.size() == count * type.size) return bytes;
  throw Error("there are {} values for {} elements", bytes.size() / type.size, count);
}

/// Whether the user has given bits rather than numbers: a file, random or hexadecimal integers, or zeros.
bool gives_bits(const ElementType& type, std::string_view value) {
  if (value.starts_with('@') || (value == "random" && type.precision == 0)) return true;
  return std::ranges::all_of(split(value, ','), [&](std::string_view element) {
    return trim(element) == "0" || (type.precision == 0 && trim(element).starts_with("0x"));
  });
}

/// Integers of another width pass in a buffer or a struct, where packing them is common. Those of an .npy file do not,
/// since NumPy makes them 64 bits wide unless it is told otherwise. `file` is empty for other values.
void check_type(const ElementType& type, bool is_bits, bool is_buffer, const symbols::Type& declared,
                std::string_view file = {}) {
  const auto mismatch = [&](std::string_view remedy) {
    return Error("the parameter is `{}`, so write {}", printable(symbols::type_name(declared)), remedy);
  };
  const bool is_pointer = declared.kind == symbols::Type::Kind::kPointer;
  if (is_buffer && declared.is_floating()) throw mismatch("a value, not a buffer");
  if ((is_buffer && !is_pointer) || is_bits) return;
  if (is_pointer && !is_buffer) {
    if (type.name == "u64" || type.name == "i64") return;
    throw mismatch("a buffer, or an address as u64");
  }
  const compare::Element wanted = compare::element_of(is_buffer ? *declared.target : declared);
  const bool holds_any_bytes = is_buffer && wanted.size == 1;
  if (wanted.kind == compare::Element::Kind::kUnknown || holds_any_bytes || wanted.name() == type.name) return;
  const bool both_integers = type.precision == 0 && !wanted.is_floating();
  if (both_integers && (wanted.size == type.size || (!declared.is_integral() && file.empty()))) return;
  if (!file.empty())
    throw mismatch(
        fmt::format("{}{}=@{} to convert the file's {}", wanted.name(), is_buffer ? "[]" : "", file, type.name));
  throw mismatch(fmt::format("{}, not {}; or give its bits in hexadecimal", wanted.name(), type.name));
}

/// What `--arg` calls an array's numbers; null if they have no type, as NumPy's bfloat16 and 8-bit floats have not.
const ElementType* element_type(const NpyArray& array) {
  if (array.kind == 'V') return nullptr;
  if (array.kind == 'c') return &element_type(fmt::format("f{}", 4 * array.element_size));
  return &element_type(fmt::format("{}{}", array.kind == 'b' ? 'u' : array.kind, 8 * array.element_size));
}

/// A long double holds each number of every type exactly.
long double number_at(const ElementType& type, ByteView bytes, uint64_t index) {
  uint64_t bits = 0;
  std::memcpy(&bits, &bytes[index * type.size], type.size);
  if (type.precision == 0)
    return type.is_signed() ? static_cast<long double>(expression::sign_extended(bits, 8 * type.size)) : bits;
  if (type.size == 2) return expression::half_value(bits);
  return type.size == 4 ? std::bit_cast<float>(static_cast<uint32_t>(bits)) : std::bit_cast<double>(bits);
}

/// None if it does not fit. Only floats are rounded.
std::optional<uint64_t> converted_bits(const ElementType& type, long double number) {
  if (type.precision != 0) {
    const uint64_t bits = float_bits(type, static_cast<double>(number));
    const bool overflowed = std::isfinite(number) && bits == float_bits(type, number < 0 ? -INFINITY : INFINITY);
    return overflowed ? std::nullopt : std::optional(bits);
  }
  const long double end = std::ldexp(1.0L, 8 * static_cast<int>(type.size) - (type.is_signed() ? 1 : 0));
  if (number != std::trunc(number) || number >= end || number < (type.is_signed() ? -end : 0)) return std::nullopt;
  return number < 0 ? static_cast<int64_t>(number) : static_cast<uint64_t>(number);
}

/// NumPy has no bfloat16, so people save its bits as 16-bit integers.
bool holds_bits_of(const ElementType& type, const NpyArray& array) {
  return type.name == "bf16" && array.element_size == 2 && array.kind != 'f';
}

Bytes converted_elements(const ElementType& type, NpyArray array) {
  const ElementType* from = element_type(array);
  if (from == nullptr && array.element_size != type.size)
    throw Error("the file's elements have no type, and {} each", counted(array.element_size, "byte"));
  if (from == nullptr || from == &type || holds_bits_of(type, array)) return std::move(array.data);
  return generate_elements(type, array.data.size() / from->size, [&](uint64_t at) {
    const long double number = number_at(*from, array.data, at);
    if (const std::optional<uint64_t> bits = converted_bits(type, number)) return *bits;
    throw Error("element {} of the file, {}, does not fit in {}", at, number, type.name);
  });
}

NpyArray read_npy_file(std::string_view path) {
  if (std::error_code ignored; std::filesystem::is_character_file(path, ignored)) throw Error("it is a device");
  NpyArray array = read_npy(read_file(path, kLargestBuffer));
  if (array.data.empty()) throw Error("the array has no elements; a null pointer is u64=0");
  return array;
}

/// `FILE.npy`, with the file's own type. An array is a buffer, unless the parameter is known to be no pointer.
KernelArgument npy_argument(std::string_view path, const symbols::Type& declared) {
  NpyArray array = read_npy_file(path);
  const bool is_known = declared.kind != symbols::Type::Kind::kOpaque;
  const bool is_buffer = is_known ? declared.kind == symbols::Type::Kind::kPointer : !array.shape.empty();
  const compare::Element wanted = compare::element_of(is_buffer && is_known ? *declared.target : declared);
  const bool is_bits =
      wanted.size == array.element_size && (array.kind == 'V' || (wanted.name() == "bf16" && array.kind != 'f'));
  if (const ElementType* type = element_type(array)) {
    check_type(*type, is_bits, is_buffer, declared, path);
  } else if (!is_bits && wanted.kind != compare::Element::Kind::kUnknown && wanted.size != 1) {
    throw Error("the parameter is `{}`, and the file's elements have {} each", printable(symbols::type_name(declared)),
                counted(array.element_size, "byte"));
  }
  return {is_buffer, std::move(array.data)};
}

}  // namespace

KernelArgument parse_kernel_argument(std::string_view text, size_t index, const symbols::Type& declared) {
  const size_t equals = text.find('=');
  if (const std::string_view whole = trim(text);
      whole.ends_with(".npy") && (whole.starts_with('@') || equals == text.npos))
    return npy_argument(whole.substr(whole.starts_with('@') ? 1 : 0), declared);
  const bool has_value = equals != std::string_view::npos;
  const std::string_view value = has_value ? trim(text.substr(equals + 1)) : "0";
  const std::string_view left = trim(text.substr(0, equals));
  const size_t bracket = left.find('[');
  const ElementType& type = element_type(trim(left.substr(0, bracket)));
  const bool is_npy = value.starts_with('@') && value.ends_with(".npy");
  const bool is_bits = !is_npy && gives_bits(type, value);
  if (bracket == std::string_view::npos) {
    if (!has_value) throw Error("write {0}=VALUE for a scalar or {0}[COUNT] for a buffer", type.name);
    KernelArgument scalar{
        false, is_npy ? converted_elements(type, read_npy_file(value.substr(1))) : parse_elements(type, value)};
    check_type(type, is_bits, /*is_buffer=*/false, declared);
    return scalar;
  }
  if (!left.ends_with(']')) throw Error("a buffer is written {}[COUNT]", type.name);
  const std::string_view digits = trim(left.substr(bracket + 1, left.size() - bracket - 2));
  if (is_npy) {
    check_type(type, is_bits, /*is_buffer=*/true, declared);
    Bytes bytes = converted_elements(type, read_npy_file(value.substr(1)));
    if (!digits.empty() && parse_number(digits, "the count", UINT64_MAX) != bytes.size() / type.size)
      throw Error("the file has {}, and the buffer {}", counted(bytes.size() / type.size, "element"), digits);
    return {true, std::move(bytes)};
  }
  const uint64_t count = parse_number(digits, "the count", kLargestBuffer / type.size);
  if (count == 0) throw Error("a buffer needs at least one element; a null pointer is u64=0");
  check_type(type, is_bits, /*is_buffer=*/true, declared);
  return {true, buffer_contents(type, count, value, index)};
}

}  // namespace warpstop::cli
