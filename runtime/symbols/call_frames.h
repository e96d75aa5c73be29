#pragma once

#include <map>
#include <optional>

#include "instrumentation/cubin/cubin.h"

namespace warpstop::symbols {

/// Where the caller's value of a register is.
struct SavedRegister {
  enum class Kind : uint8_t {
    kUndefined,
    kSame,
    kAtCfa,       ///< saved at the CFA + `offset`
    kAtRegister,  ///< saved at R`number` + `offset`
    kInRegister,  ///< moved to R`number`
  };
  Kind kind = Kind::kUndefined;
  uint32_t number = 0;
  int64_t offset = 0;
};

/// How to get from a function's registers to its caller's, just before one instruction.
struct CallFrameRules {
  using Rule = SavedRegister;

  /// The canonical frame address, which is R1 on entry unless the stack is realigned, is R`cfa_register` +
  /// `cfa_offset`.
  uint32_t cfa_register = 1;
  int64_t cfa_offset = 0;
  std::map<uint32_t, Rule> registers;  ///< by number. Those that are missing are undefined
  /// Which of the caller's registers holds the return address; none in a kernel.
  std::optional<uint32_t> return_register;
};

/// `.debug_frame`. libdw cannot run it: its register numbers are in the tens of millions.
class CallFrameTable {
 public:
  explicit CallFrameTable(const cubin::Cubin& cubin);

  /// Null if no entry covers the address.
  const CallFrameRules* rules_at(cubin::CodeAddress address) const;

 private:
  struct Entry {
    uint64_t size = 0;
    ByteView common, instructions;
  };

  Bytes section_;
  std::map<cubin::CodeAddress, Entry> entries_;
  mutable std::map<cubin::CodeAddress, CallFrameRules> known_;
};

}  // namespace warpstop::symbols
