#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "runtime/device/device.h"
#include "runtime/symbols/symbols.h"

namespace warpstop::expression {
class Expression;
}

namespace warpstop::control {

/// The memory that a watchpoint's expression named when it bound.
struct Watched {
  bool shared = false;  ///< then the range is watched in every block of `kernel`
  device::Range range;
  symbols::TypeRef element;  ///< the range is one of these, or an array of them
  std::string kernel;
};

/// What a catchpoint or a watchpoint waits for. It takes the place of a breakpoint's location.
struct Catchpoint {
  enum class Kind : uint8_t { kMemory, kNan, kAssert, kHang, kWrite, kRead, kAccess };
  /// Each may need a trap at the same instruction.
  static constexpr size_t kMostAtOnce = 8;

  Kind kind = Kind::kMemory;
  std::string kernels;                    ///< a pattern; empty for all
  bool infinities = true;                 ///< for kNan
  std::chrono::duration<double> limit{};  ///< for kHang
  std::shared_ptr<const expression::Expression> expression;
  std::optional<Watched> watched;  ///< none until a launch has given the expression a meaning

  bool is_watch() const { return kind >= Kind::kWrite; }
};

/// What was caught in one thread.
struct Finding {
  struct Access {
    std::string kind, space;  ///< "load" and "global"
    uint64_t address = 0;
    uint32_t size = 0;
  };

  Catchpoint::Kind kind = Catchpoint::Kind::kMemory;
  std::string message;   ///< one sentence
  std::string advice;    ///< any more that is worth saying
  size_t frame = 0;      ///< the innermost that is the program's own, and not CUDA's
  symbols::Scope scope;  ///< of that frame

  std::optional<Access> access;
  std::optional<device::Range> nearest;
  std::vector<std::string> operands;
  std::string expression;            ///< that is watched
  std::optional<uint64_t> element;   ///< of a watched array
  std::string old_value, new_value;  ///< of a watched element. A read has no new one
};

}  // namespace warpstop::control
