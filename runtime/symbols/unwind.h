#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "runtime/state/stop.h"
#include "runtime/symbols/symbols.h"

namespace warpstop::symbols {

/// Where a frame's value of a register is now.
struct RegisterHome {
  enum class Kind : uint8_t {
    kLost,      ///< a callee may have overwritten it
    kRegister,  ///< in the thread's R`value`
    kLocal,     ///< saved at the local address `value`
    kComputed,  ///< it is `value`, and is stored nowhere
  };
  Kind kind = Kind::kLost;
  uint32_t value = 0;
};

/// The registers as one frame sees them. A default one is that of a thread's innermost frame, and costs nothing.
struct FrameRegisters {
  bool innermost = true;                   ///< if not, predicates and uniform registers are lost
  std::map<uint32_t, RegisterHome> homes;  ///< for a caller: every register that is not lost

  RegisterHome home(uint32_t number) const;
  /// None if the register is lost, or the kernel has no such register.
  std::optional<uint32_t> read(const state::Stop& stop, ThreadId thread, uint32_t number) const;
  /// Throws an Error if the register is stored nowhere.
  void write(state::Stop& stop, ThreadId thread, uint32_t number, uint32_t value) const;

  /// None if any piece is lost.
  std::optional<Bytes> read(const state::Stop& stop, ThreadId thread, std::span<const Piece> pieces) const;
  /// Throws an Error, and changes nothing, if any piece is lost.
  void write(state::Stop& stop, ThreadId thread, std::span<const Piece> pieces, ByteView value) const;
};

struct Frame {
  CodeAddress pc;  ///< the next instruction that it will execute: in a caller, the return address
  Scope scope;     ///< for its line and variables: in a caller, the call instruction
  SourceFrame source;
  bool inlined = false;         ///< into the next frame, whose pc, CFA and registers it shares
  std::optional<uint32_t> cfa;  ///< a local address: R1 on entry to the real function. Callers have higher ones
  FrameRegisters registers;
};

struct Backtrace {
  std::vector<Frame> frames;  ///< innermost first; never empty
  std::string cut_short;      ///< why it does not reach the kernel, if it does not
};

constexpr size_t kMostFrames = 10000;

/// A saved thread's frames, or at least its `most` innermost. Throws an Error if the thread is not saved.
Backtrace unwind(const Symbols& symbols, const state::Stop& stop, ThreadId thread, size_t most = kMostFrames);

}  // namespace warpstop::symbols
