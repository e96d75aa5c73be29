// The input is a C++ file, whose function `k` is read as that of optimized code would be. It is read as a Python
// function too.

#include "runtime/symbols/cpp_source/source_model.h"
#include "runtime/symbols/python_assignments.h"
#include "support/words.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace warpstop;
  using namespace symbols::inference;
  std::vector<std::string> lines;
  for (std::string_view text = fuzz::text_at(data, size); !text.empty();) lines.emplace_back(take_line(text));
  fuzz::attempt([&] {
    const SourceUnit unit(preprocess({0, lines}, [](uint32_t, std::string_view) { return std::nullopt; }));
    CompiledFunction compiled{symbols::Name::parse("k<float, 4>")};
    compiled.find_storage = [](std::string_view, std::string_view, bool) {
      return CompiledFunction::Storage{64, 1024};
    };
    SourceModel model;
    if (const SourceUnit::Function* function = unit.only_function("k"))
      read_function(unit, *function, compiled, false, model);
  });
  fuzz::attempt([&] { symbols::PythonAssignments(symbols::read_python_function(lines, 1), "x"); });
  return 0;
}
