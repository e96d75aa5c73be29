#pragma once

#include "runtime/simulator/instruction.h"

namespace warpstop::simulator {

/// Strict mode's record of one warp's operations in flight. The interpreter finishes each instruction at once; this
/// finds the code that would go wrong on hardware, which does not.
///
/// An operation has landed once its scoreboard has been waited for, or that of a later one in its queue: the compiler
/// marks only the last of a run.
class Scoreboard {
 public:
  /// Throws a LaneError if the instruction touches, in one of `lanes`, a register that is still in flight.
  void issue(const Instruction& instruction, LaneMask lanes, uint32_t offset);

 private:
  static constexpr size_t kScoreboards = 6, kQueues = static_cast<size_t>(Queue::kCount);
  using Serial = uint64_t;
  using SerialPerQueue = std::array<Serial, kQueues>;

  struct Pending {
    Serial serial = 0;
    const Instruction* instruction = nullptr;
    LaneMask lanes = 0;
    uint32_t offset = 0;
  };

  void check_haste(const Instruction& instruction, LaneMask lanes, uint32_t offset);
  void await(unsigned scoreboard);
  void check(const Instruction& instruction, LaneMask lanes) const;
  void record(const Instruction& instruction, LaneMask lanes, uint32_t offset);
  LaneMask unwritten(Slot slot) const;
  static LaneMask in_flight(const Pending& pending, const SerialPerQueue& done);

  Serial serial_ = 0;
  Pending previous_;  ///< the instruction that was issued last
  std::array<Pending, kSlotCount> writes_{}, reads_{};
  // The newest operation of each queue that has written its result, or read its operands; and the newest that will
  // have once a scoreboard is waited for.
  SerialPerQueue written_{}, read_{};
  std::array<SerialPerQueue, kScoreboards> written_after_{}, read_after_{};
};

}  // namespace warpstop::simulator
