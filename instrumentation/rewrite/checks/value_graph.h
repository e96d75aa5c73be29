#pragma once

// Where each byte that a kernel stores may have come from. Registers, the stack and shared memory are followed, and a
// function is followed anew for each call of it.

#include <map>
#include <set>

#include "instrumentation/rewrite/link/linked_kernel.h"
#include "instrumentation/sass/float_types.h"

namespace warpstop::rewrite {

struct ValueGraph {
  /// One byte of a node's value.
  struct Byte {
    uint32_t node : 28 = 0, index : 4 = 0;

    uint32_t key() const { return node << 4 | index; }
    bool operator==(const Byte&) const = default;
  };

  /// Of a float, this is the byte that holds the sign.
  struct Input {
    Byte byte;
    std::optional<sass::FloatType> type;  ///< what arithmetic takes it for
    bool is_factor = false;               ///< of a product of matrices
    bool is_old = false;  ///< it is all that shared memory has ever held, and not just what was stored last

    bool operator==(const Input&) const = default;
  };

  struct Node {
    enum class Kind : uint8_t {
      // There is one node of each of the first five kinds, at its number.
      kUnset,
      kOpaque,   ///< an integer's arithmetic, or whatever else is not followed
      kLibrary,  ///< what the compiler's helpers for divisions and roots put together
      kUniform,  ///< a parameter, a word of a constant bank, or a uniform register
      kSharedWindow,
      kConstant,  ///< `value`
      kStack,     ///< the address that is `value` bytes from the top of the stack
      kIndexed,   ///< such an address plus an index
      kChoice,    ///< one of the inputs, as are the next two
      kShuffled,  ///< in any lane of the warp
      kShared,    ///< in any thread of the block
      kLoad,      ///< by the instruction at `offset`. `value` is 1 in shared memory
      kFloat,     ///< the result of the instruction at `offset`, as are the next two
      kExtreme,
      kProduct,
    };

    Kind kind = Kind::kUnset;
    KernelOffset offset = 0;
    int64_t value = 0;
    sass::FloatType type = sass::FloatType::kFloat;
    std::vector<Input> inputs;
  };

  std::vector<Node> nodes;
  /// For each store or atomic that may reach global memory, even by a later bulk store: its data, byte by byte.
  std::map<KernelOffset, std::vector<Byte>> stores;
  std::set<KernelOffset> staged;  ///< those among them that write shared memory
  /// For each of the instructions that were asked for: the top bytes of the registers that were asked for.
  std::map<KernelOffset, std::vector<Byte>> probed;
  std::vector<bool> reached;  ///< for each instruction. The code may be too large, or call through a pointer

  const Node& operator[](Byte byte) const { return nodes[byte.node]; }
};

ValueGraph follow_values(const LinkedKernel& linked, const std::map<KernelOffset, std::vector<sass::Reg>>& probes);

}  // namespace warpstop::rewrite
