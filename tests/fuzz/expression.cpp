#include "runtime/expression/evaluator.h"
#include "runtime/expression/format.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace warpstop;
  using namespace warpstop::expression;
  fuzz::attempt([&] {
    const Expression parsed = Expression::parse(fuzz::text_at(data, size));
    // With no kernel there are no variables, so the history stands in for them.
    History history;
    history.values = {{symbols::builtin_type("float4"), Bytes(16, std::byte{0x7f})},
                      {symbols::array_of(symbols::builtin_type("char"), 8), Bytes(8, std::byte{'a'})}};
    Evaluator evaluator(&history);
    fuzz::attempt([&] { describe_type(evaluator.type_of(parsed, {}, {})); });
    const Value value = evaluator.evaluate(parsed, {}, {});
    format_value(value);
    for (const char letter : kFormatLetters) format_value(value, {.letter = letter});
  });
  return 0;
}
