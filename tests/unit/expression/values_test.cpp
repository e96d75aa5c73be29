#include <doctest/doctest.h>

#include <cmath>

#include "runtime/expression/evaluator.h"
#include "runtime/expression/format.h"
#include "runtime/expression/term.h"

// These expressions mix types on purpose.
#pragma GCC diagnostic ignored "-Wsign-compare"
#pragma GCC diagnostic ignored "-Wparentheses"

namespace warpstop::expression {
namespace {

using symbols::builtin_type;

Value value_of(std::string_view text, History history = {}) {
  return Evaluator(&history).evaluate(Expression::parse(text), {}, {});
}

/// What `print` shows, or the first line of the error.
std::string shown(std::string_view text, const History& history = {}, char letter = 0) {
  try {
    return format_value(value_of(text, history), {.letter = letter, .pointer_type = true});
  } catch (const Error& error) {
    const std::string message = error.what();
    return message.substr(0, message.find('\n'));
  }
}

template <typename T>
Value holding(symbols::TypeRef type, const T& object) {
  const ByteView bytes = bytes_of(object);
  return {std::move(type), Bytes(bytes.begin(), bytes.end())};
}

template <typename T>
void check_like_compiler(const char* text, T expected) {
  CAPTURE(std::string(text));
  const Value value = value_of(text);
  CHECK(value.bytes == holding(nullptr, expected).bytes);
  CHECK(value.type->is_floating() == std::is_floating_point_v<T>);
  CHECK((value.type->is_signed || value.type->is_floating()) == std::is_signed_v<T>);
}

#define LIKE_COMPILER(...) check_like_compiler(#__VA_ARGS__, __VA_ARGS__)

TEST_CASE("values and types are those that the C++ compiler gives") {
  // NOLINTBEGIN
  LIKE_COMPILER(2147483648);
  LIKE_COMPILER(0x80000000);
  LIKE_COMPILER(0xffffffffffffffff);
  LIKE_COMPILER(017 + 0b101 + 1ULL);
  LIKE_COMPILER(0x1.8p1f + .5e-1F);
  LIKE_COMPILER('\n' + '\x41' + '\0' + '\'');
  LIKE_COMPILER(-1 < 1U);
  LIKE_COMPILER(-1L < 1U);
  LIKE_COMPILER(-1 + 0UL);
  LIKE_COMPILER(-7 / 2 * 10 + -7 % 2);
  LIKE_COMPILER(-7 / 2U);
  LIKE_COMPILER(-7L % 4U);
  LIKE_COMPILER(4294967295U % 16 + 4294967295U / 16);
  LIKE_COMPILER((unsigned char)200 + (unsigned char)100);
  LIKE_COMPILER((signed char)200);
  LIKE_COMPILER(~(unsigned short)1);
  LIKE_COMPILER((long)(short)0x18000);
  LIKE_COMPILER((unsigned long)-1 >> 60);
  LIKE_COMPILER(-16 >> 2L);
  LIKE_COMPILER(1 << 2 + 3 & 0xff ^ 5 | 64);
  LIKE_COMPILER(16777217 + 0.0f);
  LIKE_COMPILER(16777217 + 0.0);
  LIKE_COMPILER(0.1f + 0.2);
  LIKE_COMPILER(0.1f == 0.1);
  LIKE_COMPILER(1 / 3.0f);
  LIKE_COMPILER(-0.0);
  LIKE_COMPILER((int)-2.9);
  LIKE_COMPILER((float)18446744073709551615UL);
  LIKE_COMPILER((bool)0.5);
  LIKE_COMPILER((bool)256 + true);
  LIKE_COMPILER(!2.5 || 3 && 0);
  LIKE_COMPILER(1 ? -1 : 1U);
  LIKE_COMPILER(0 ? 1.5f : 2);
  LIKE_COMPILER(1 ? 'a' : 'b');
  LIKE_COMPILER(sizeof(short) + sizeof 1.0f + sizeof(int[3]) + sizeof(char*));
  LIKE_COMPILER((size_t)-1);
  LIKE_COMPILER((long)((int*)16 + 3));
  LIKE_COMPILER((double*)8 - (double*)32);
  // NOLINTEND
}

TEST_CASE("what C leaves undefined is what the GPU does") {
  CHECK(shown("1 << 32") == "0");
  CHECK(shown("-8L >> 200") == "-1");
  CHECK(shown("(-2147483647 - 1) / -1") == "-2147483648");
  CHECK(shown("(int)1e30") == "2147483647");
  CHECK(shown("(unsigned)-5.0") == "0");
  CHECK(shown("(long)NAN") == "0");
  CHECK(shown("1 / 0") == "Division by zero");
  CHECK(shown("0 && 1 / 0") == "false");
}

TEST_CASE("built-in functions") {
  CHECK(shown("isnan(0.0f / 0) && !isnan(INFINITY) && isinf(-1.0 / 0) && !isinf(NAN) && isfinite(3)") == "true");
  CHECK(shown("abs(-3) + fabs(-0.5)") == "3.5");
  CHECK(shown("min(2, NAN) + max(NAN, 3) + min(7, -1)") == "4");
  CHECK(shown("__int_as_float(0x3fc00000)") == "1.5");
  CHECK(shown("__float_as_uint(-2)", {}, 'x') == "0xc0000000");
  CHECK(shown("isnann(1)").ends_with("Did you mean \"isnan\"?"));
  std::string doubling = "1 / 0";
  for (int i = 0; i < 40; ++i) doubling = fmt::format("abs({})", doubling);
  CHECK(shown(doubling).starts_with("The argument is too complex"));
}

TEST_CASE("16-bit floats round to the nearest, and ties to even") {
  for (uint16_t bits = 0; bits < 0x7bff; ++bits) {
    const double value = half_value(bits), middle = (value + half_value(bits + 1)) / 2;
    REQUIRE(short_float_bits(-value, 10) == (bits | 0x8000));
    REQUIRE(short_float_bits(middle, 10) == bits + bits % 2);
    REQUIRE(short_float_bits(std::nextafter(middle, 0), 10) == bits);
  }
  CHECK(shown("(half)0.1") == "0.099976");
  CHECK(shown("(half)65519") == "65504");
  CHECK(shown("(half)65520") == "inf");
  CHECK(shown("(__nv_bfloat16)3.14159", {}, 'x') == "0x4049");
  CHECK(shown("(__nv_bfloat16)3.14159 * 2") == "6.28125");
}

TEST_CASE("scalars look as they do in gdb") {
  CHECK(shown("0.1f") == "0.100000001");
  CHECK(shown("0.1") == "0.10000000000000001");
  CHECK(shown("1e20f") == "1.00000002e+20");
  CHECK(shown("-NAN") == "-nan(0x400000)");
  CHECK(shown("'A'") == "65 'A'");
  CHECK(shown("(unsigned char)200") == "200 '\\310'");
  CHECK(shown("(float*)16 + 1") == "(float *) 0x14");
  CHECK(shown("&((@shared float*)1024)[2]") == "(@shared float *) 0x408");
  CHECK(shown("-2", {}, 'x') == "0xfffffffe");
  CHECK(shown("(short)10", {}, 'z') == "0x000a");
  CHECK(shown("10", {}, 't') == "1010");
  CHECK(shown("8", {}, 'o') == "010");
  CHECK(shown("4294967295U", {}, 'd') == "-1");
  CHECK(shown("97", {}, 'c') == "97 'a'");
}

TEST_CASE("arrays fold runs, and stop at 200 elements") {
  std::array<int, 300> numbers{1, 2};
  History history{{holding(symbols::array_of(builtin_type("int"), 300), numbers)}};
  CHECK(shown("$", history) == "{1, 2, 0 <repeats 298 times>}");
  CHECK(shown("$1[$1[0]]", history) == "2");
  CHECK(shown("$1[300]", history) == "No such element: the array has 300.");
  for (int i = 0; i < 300; ++i) numbers[i] = i;
  history.values.push_back(holding(history.values[0].type, numbers));
  CHECK(shown("$2", history).ends_with("198, 199...}"));
  CHECK(shown("$$[1]", history) == "2");
  CHECK(shown("$3", history) == "The value history has only $1 to $2.");

  const char text[32] = "a\"\x1b";
  CHECK(format_value(holding(symbols::array_of(builtin_type("char"), 32), text)) ==
        R"("a\"\033", '\000' <repeats 28 times>)");
}

TEST_CASE("structs, bit-fields and enums") {
  const auto make = [](symbols::Type type) { return std::make_shared<const symbols::Type>(std::move(type)); };
  const auto mode = make(
      {.kind = symbols::Type::Kind::kEnum, .name = "Mode", .size = 4, .enumerators = {{"kRead", 1}, {"kWrite", 2}}});
  const auto type = make({.kind = symbols::Type::Kind::kStruct,
                          .name = "Item",
                          .size = 12,
                          .members = {{"short2", builtin_type("short2"), 0, 0, 0, true},
                                      {"low", builtin_type("int"), 4, 7, 0},
                                      {"high", builtin_type("unsigned"), 4, 12, 7},
                                      {"mode", mode, 8}}});
  const struct {
    short x, y;
    int low : 7;
    unsigned high : 12;
    unsigned mode;
  } item{1, -2, -3, 4000, 3};
  const History history{{holding(type, item)}};
  CHECK(shown("$", history) == "{<short2> = {x = 1, y = -2}, low = -3, high = 4000, mode = (kRead | kWrite)}");
  CHECK(shown("$.y * $.low", history) == "6");
  CHECK(shown("$.high - 4001", history) == "-1");
  CHECK(shown("(short2)$", history) == "{x = 1, y = -2}");
  CHECK(shown("$.hihg", history) == "There is no member named \"hihg\" in \"Item\". Did you mean \"high\"?");
  CHECK(shown("$ + 1", history) == "A value of type \"Item\" is not a number or a pointer.");
  CHECK(describe_type(mode) == "enum Mode {kRead = 1, kWrite}");
  CHECK(describe_type(symbols::pointer_to(type)) ==
        "struct Item : short2 {\n    int low : 7;\n    unsigned int high : 12;\n    Mode mode;\n} *");
}

TEST_CASE("what is unavailable stays so, unless it is not needed") {
  const History history{{{builtin_type("int2"), {}, "it is dead"}}};
  CHECK(shown("$1.x + 1", history) == "<unavailable: it is dead>");
  CHECK(shown("1 || $1.x", history) == "true");
  CHECK(shown("sizeof $1", history) == "8");
}

TEST_CASE("assignments") {
  CHECK(shown("$a = $b = 2, $a *= 1.5, $a + $b") == "5");
  CHECK(shown("1 = 2") == "Left operand of assignment is not an lvalue.");
  CHECK(shown("1 + ($a = 2)") == "An assignment is not allowed here. To compare, use ==.");
}

TEST_CASE("operands that make no sense are named") {
  CHECK(shown("1.5 % 2") == "The operator % does not take \"double\" and \"int\".");
  CHECK(shown("*3") == "Attempt to take contents of a non-pointer value, of type \"int\".");
  CHECK(shown("(float)(int*)0") == "Invalid cast from \"int *\" to \"float\".");
  CHECK(shown("1@2") == "Only values in memory can be extended with '@'.");
  CHECK(shown("*(int*)0") == "Memory can be read only while a kernel is stopped.");
  CHECK_THROWS_WITH(value_of("1 + nope"),
                    "No symbol \"nope\" in current context: no kernel is stopped.\n  1 + nope\n      ^");
}

}  // namespace
}  // namespace warpstop::expression
