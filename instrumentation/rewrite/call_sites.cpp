// The sites of absolute calls, which must lead into the shadow or out to the driver.

#include "instrumentation/rewrite/sites.h"
#include "instrumentation/sass/decode.h"

namespace warpstop::rewrite {

using namespace sass;

/// The driver's functions are outside the shadow, so they need a true return address. No thread stops inside them.
void Sites::call_driver(uint32_t offset) {
  const Label back = a_.label();
  a_.wait_for_program();
  a_.absolute_address(kReturnAddress, back);
  displace(offset);
  a_.bind(back);
  const uint32_t next = offset + kInstructionSize;
  if (next < program_.size() && analysis_.can_hold_site(next)) {
    // They may have changed the hint.
    if (hint()) a_.set(*hint(), false);
    confirm_warp_running(before(next));
  }
  a_.branch(enter(next));
}

void Sites::emit_call(uint32_t offset) {
  skip_unless_guarded(offset, offset + kInstructionSize);
  const auto callee = program_.internal_calls.find(offset);
  if (callee == program_.internal_calls.end()) return call_driver(offset);
  a_.wait_for_program();
  a_.mov64(kReturnAddress, offset + kInstructionSize);
  polls(offset) ? poll(callee->second, kCallsPerPoll) : go_on_at(callee->second, false);
}

/// A function pointer leads into the original module. Each lane looks its own up, and goes to the shadow's copy.
void Sites::emit_pointer_call(uint32_t offset) {
  skip_unless_guarded(offset, offset + kInstructionSize);
  if (program_.pointer_targets.empty()) return call_driver(offset);
  const Reg pointer = call_register(program_.at(offset)), way = w_.temp;
  const Label to_driver = a_.label();
  std::vector<Label> ways;
  w_.open();
  w_.read_program_register(w_.x, pointer);
  w_.read_program_register(w_.y, pointer + 1);
  a_.mov_offset(way, to_driver);
  for (const Program::PointerTarget& target : program_.pointer_targets) {
    a_.compare(P0, w_.x, Compare::kEqual, static_cast<uint32_t>(target.address));
    a_.compare(P0, w_.y, Compare::kEqual, static_cast<uint32_t>(target.address >> 32), P0);
    a_.when(P0).mov_offset(way, ways.emplace_back(a_.label()));
  }
  w_.write_program_register(kReturnAddress, way);
  w_.note_group();
  w_.close();
  a_.mov(kReturnAddress + 1, RZ);
  a_.jump(kReturnAddress);

  for (size_t i = 0; i < ways.size(); ++i) {
    a_.bind(ways[i]);
    a_.mov(kReturnAddress, offset + kInstructionSize);
    check_warp(arriving_at(program_.pointer_targets[i].offset));
    poll(program_.pointer_targets[i].offset, kCallsPerPoll);
  }
  a_.bind(to_driver);
  check_warp({offset, Pause::kAtTrap, true});
  call_driver(offset);
}

}  // namespace warpstop::rewrite
