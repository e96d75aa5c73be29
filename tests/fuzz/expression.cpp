#include "runtime/api/values.h"
#include "runtime/expression/evaluator.h"
#include "runtime/expression/format.h"
#include "tests/fuzz/fuzz.h"

namespace {

using namespace warpstop;
using namespace warpstop::expression;

/// With no kernel there are no variables, so the history stands in for them.
History history_of_each_kind() {
  using symbols::builtin_type, symbols::Type;
  const auto made = [](Type type) { return std::make_shared<const Type>(std::move(type)); };
  const auto flags = made({.kind = Type::Kind::kEnum, .name = "E", .size = 4, .enumerators = {{"A", 1}, {"B", 2}}});
  const auto record = made({.kind = Type::Kind::kStruct,
                            .name = "S",
                            .size = 32,
                            .members = {{.name = "int2", .type = builtin_type("int2"), .is_base = true},
                                        {"p", symbols::pointer_to(builtin_type("float4")), 8},
                                        {"r", symbols::reference_to(builtin_type("int")), 16},
                                        {"e", flags, 24},
                                        {"h", builtin_type("half"), 28},
                                        {"b", builtin_type("int"), 30, 5, 6}}});
  // Malformed debug information can give this.
  static const Type kEndless{.kind = Type::Kind::kPointer, .size = 8, .target = {symbols::TypeRef(), &kEndless}};
  return {{{builtin_type("float4"), Bytes(16, std::byte{0x7f})},
           {symbols::array_of(builtin_type("char"), 8), Bytes(8, std::byte{'a'})},
           {record, Bytes(32, std::byte{3})},
           {symbols::opaque_type("", 8), Bytes(8, std::byte{0xff})},
           {record, {}, "it is not live"},
           {kEndless.target, Bytes(8)}}};
}

}  // namespace

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const History kHistory = history_of_each_kind();
  fuzz::attempt([&] {
    const Expression parsed = Expression::parse(fuzz::text_at(data, size));
    History history = kHistory;
    Evaluator evaluator(&history);
    fuzz::attempt([&] { describe_type(evaluator.type_of(parsed, {}, {})); });
    const Value value = evaluator.evaluate(parsed, {}, {});
    format_value(value);
    for (const char letter : api::kFormatLetters) format_value(value, {.letter = letter});
  });
  return 0;
}
