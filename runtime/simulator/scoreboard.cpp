#include "runtime/simulator/scoreboard.h"

#include <algorithm>
#include <utility>

namespace warpstop::simulator {
namespace {

std::string slot_name(Slot slot) {
  if (slot < kFirstUniformSlot) return fmt::format("R{}", slot);
  if (slot < kFirstPredicateSlot) return fmt::format("UR{}", slot - kFirstUniformSlot);
  const unsigned index = slot - kFirstPredicateSlot;
  return fmt::format("{}P{}", index >= Predicate::kUniform ? "U" : "", index % Predicate::kUniform);
}

// Shared and global accesses pass through one pipe, which takes their operands in order.
bool is_load_store(Queue queue) { return queue == Queue::kShared || queue == Queue::kGlobal; }

}  // namespace

/// A scoreboard goes up a cycle after its instruction has issued, so a wait in that cycle passes.
void Scoreboard::check_haste(const Instruction& instruction, LaneMask lanes, uint32_t offset) {
  const Pending before = std::exchange(previous_, {0, &instruction, lanes, offset});
  if (before.lanes == 0 || before.instruction->stall != 1 || before.instruction->write_scoreboard >= kScoreboards)
    return;
  if ((instruction.awaited >> before.instruction->write_scoreboard & 1) == 0) return;
  throw LaneError(first_lane(before.lanes), "{} waits for the {} at offset {:#x} before its scoreboard is up",
                  instruction.name, before.instruction->name, before.offset);
}

void Scoreboard::issue(const Instruction& instruction, LaneMask lanes, uint32_t offset) {
  check_haste(instruction, lanes, offset);
  // A wait until few operations remain is taken as one for all: that may miss a fault, but invents none.
  for (const unsigned scoreboard : EachLane{unsigned{instruction.awaited} | instruction.counted}) await(scoreboard);
  check(instruction, lanes);
  if (instruction.queue != Queue::kFixedLatency) record(instruction, lanes, offset);
  if (!instruction.awaits_operands || lanes == 0) return;
  read_[static_cast<size_t>(Queue::kShared)] = read_[static_cast<size_t>(Queue::kGlobal)] = serial_;
}

void Scoreboard::await(unsigned scoreboard) {
  for (size_t queue = 0; queue < kQueues; ++queue) {
    written_[queue] = std::max(written_[queue], written_after_[scoreboard][queue]);
    read_[queue] = std::max(read_[queue], read_after_[scoreboard][queue]);
  }
}

LaneMask Scoreboard::in_flight(const Pending& pending, const SerialPerQueue& done) {
  return pending.lanes != 0 && pending.serial > done[static_cast<size_t>(pending.instruction->queue)] ? pending.lanes
                                                                                                      : 0;
}

// An atomic's predicate says only which space the address was in, and is ready as soon as that has been read.
LaneMask Scoreboard::unwritten(Slot slot) const {
  const Pending& write = writes_[slot];
  const bool early = write.lanes != 0 && slot >= kFirstPredicateSlot && write.instruction->queue == Queue::kGlobal;
  return in_flight(write, early ? read_ : written_);
}

void Scoreboard::check(const Instruction& instruction, LaneMask lanes) const {
  const auto report = [&](LaneMask clash, const char* use, Slot slot, const Pending& pending, const char* unfinished) {
    throw LaneError(first_lane(clash), "{} {} {} before the {} at offset {:#x} has {} it: no scoreboard was waited for",
                    instruction.name, use, slot_name(slot), pending.instruction->name, pending.offset, unfinished);
  };
  for (const Slot slot : instruction.reads) {
    if (const LaneMask clash = unwritten(slot) & lanes) report(clash, "reads", slot, writes_[slot], "written");
  }
  for (const Slot slot : instruction.writes) {
    const Pending &write = writes_[slot], &read = reads_[slot];
    if (const LaneMask clash = unwritten(slot) & lanes) {
      if (write.instruction->queue != instruction.queue) report(clash, "overwrites", slot, write, "written");
    }
    if (const LaneMask clash = in_flight(read, read_) & lanes) {
      const Queue earlier = read.instruction->queue;
      const bool in_order =
          earlier == instruction.queue || (is_load_store(earlier) && is_load_store(instruction.queue));
      if (!in_order) report(clash, "overwrites", slot, read, "read");
    }
  }
}

void Scoreboard::record(const Instruction& instruction, LaneMask lanes, uint32_t offset) {
  const Pending pending{++serial_, &instruction, lanes, offset};
  const auto queue = static_cast<size_t>(instruction.queue);
  if (instruction.write_scoreboard < kScoreboards) written_after_[instruction.write_scoreboard][queue] = serial_;
  for (const uint8_t scoreboard : {instruction.write_scoreboard, instruction.read_scoreboard}) {
    if (scoreboard >= kScoreboards) continue;
    read_after_[scoreboard][queue] = serial_;
    if (!is_load_store(instruction.queue)) continue;
    read_after_[scoreboard][static_cast<size_t>(Queue::kShared)] = serial_;
    read_after_[scoreboard][static_cast<size_t>(Queue::kGlobal)] = serial_;
  }
  if (lanes == 0) return;
  for (const Slot slot : instruction.writes) writes_[slot] = pending;
  for (const Slot slot : instruction.reads) {
    if (slot < kFirstUniformSlot) reads_[slot] = pending;  // the others are read as the instruction issues
  }
}

}  // namespace warpstop::simulator
