#pragma once

#include <cstdint>
#include <vector>

namespace warpstop::rewrite {

/// A test that a thread makes on the GPU: a tree of machine-level operations, with no names or C types left in it.
/// It holds when its value is not zero.
struct Condition {
  enum class Operation : uint8_t { kConstant };

  Operation operation = Operation::kConstant;
  uint64_t value = 0;
  std::vector<Condition> operands;

  bool operator==(const Condition&) const = default;
};

}  // namespace warpstop::rewrite
