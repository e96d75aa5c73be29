#include "instrumentation/cubin/cubin.h"

#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace warpstop;
  fuzz::attempt([&] {
    const ByteView image = fuzz::bytes_at(data, size);
    const auto cubin = cubin::Cubin::parse({image.begin(), image.end()});
    for (const cubin::Symbol* kernel : cubin->kernel_symbols()) fuzz::attempt([&] { cubin->kernel(kernel->name); });
    for (const cubin::Symbol& symbol : cubin->symbols()) cubin->function_at(symbol.address());
    fuzz::attempt([&] { cubin->variables(); });
    for (uint32_t index = 0; index < cubin->sections().size(); ++index) {
      const cubin::Section& section = cubin->sections()[index];
      fuzz::attempt([&] { section.constant_bank(); });
      fuzz::attempt([&] { cubin->relocations(index); });
      fuzz::attempt([&] { cubin->attributes(section.name); });
      fuzz::attempt([&] { cubin->companions(index); });
    }
  });
  return 0;
}
