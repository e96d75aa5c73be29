#include "instrumentation/sass/architecture.h"

#include <array>

#include "support/error.h"

namespace warpstop::sass {
namespace {

constexpr std::array kArchitectures{
    Architecture{.sm = 90,
                 .split_distance = true,
                 .has_uniform_branch = true,
                 .uniform_registers = 63,
                 .zero_uniform_register = 63,
                 .to_uniform_opcode = 0x2ca,
                 .strong_order = 7,
                 .stack_top = 0x28,
                 .local_window = 0x20,
                 .constant_window = 0xd0,
                 .parameter_window = 0x198,
                 .reserved_shared = 0x400},
};

}  // namespace

std::span<const Architecture> architectures() { return kArchitectures; }

const Architecture& architecture(unsigned sm) {
  for (const Architecture& known : kArchitectures) {
    if (known.sm == sm) return known;
  }
  throw Refusal("its architecture, sm_{}, is not supported", sm);
}

}  // namespace warpstop::sass
