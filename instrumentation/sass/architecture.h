#pragma once

#include <cstdint>
#include <optional>
#include <span>

namespace warpstop::sass {

/// Everything that the rewriter must do differently from one GPU generation to another.
struct Architecture {
  unsigned sm = 0;

  // Encodings.
  bool split_distance = false;      ///< a branch's distance lies in two fields
  bool has_uniform_branch = false;  ///< BRA.U on a uniform predicate
  unsigned uniform_registers = 0;
  unsigned zero_uniform_register = 0;
  unsigned to_uniform_opcode = 0;  ///< R2UR
  unsigned strong_order = 0;       ///< the ordering field of a global access that all blocks agree on

  // Offsets in constant bank 0.
  uint32_t stack_top = 0;
  uint32_t local_window = 0;
  std::optional<uint32_t> shared_window;  ///< else its high word is a special register
  uint32_t constant_window = 0;           ///< the generic address of bank 3
  uint32_t parameter_window = 0;          ///< the generic address of the parameters

  uint32_t reserved_shared = 0;  ///< bytes that the driver puts before the kernel's own shared memory
};

std::span<const Architecture> architectures();
/// Throws Refusal for one that is not in the table.
const Architecture& architecture(unsigned sm);

}  // namespace warpstop::sass
