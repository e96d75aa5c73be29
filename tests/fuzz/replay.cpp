// Stands in for libFuzzer: runs a target once on each file in the folders that it is given.

#include "support/files.h"
#include "tests/fuzz/fuzz.h"

int main(int count, char** folders) try {
  unsigned inputs = 0;
  for (const char* folder : std::span(folders + 1, count - 1)) {
    for (const auto& file : std::filesystem::directory_iterator(folder)) {
      if (!file.is_regular_file()) continue;
      const warpstop::Bytes input = warpstop::read_file(file);
      LLVMFuzzerTestOneInput(reinterpret_cast<const uint8_t*>(input.data()), input.size());
      ++inputs;
    }
  }
  fmt::print("{} inputs\n", inputs);
  return inputs > 0 ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
