#include "instrumentation/rewrite/workspace.h"

#include <algorithm>

#include "instrumentation/sass/cooperation.h"
#include "support/error.h"

namespace warpstop::rewrite {
namespace {

using namespace sass;

// Clear of R1, and low enough for every kernel.
constexpr Reg kFirstBorrowed{4};
constexpr uint32_t kSharedWindowSize = 1 << 24;

uint32_t first_added(const Target& target) { return round_up(target.slot.registers, 4); }

/// A multiprocessor deals a block's warps to four partitions of 16,384 registers, in steps of eight a thread.
bool is_launchable(uint32_t declared, const LaunchShape& shape) {
  return declared <= 255 && round_up(declared, 8) * kWarpSize * divide_up(shape.warps_per_block(), 4) <= 16384;
}

}  // namespace

Workspace::Workspace(const Target& for_target, unsigned temporaries, bool may_add_registers)
    : target(for_target),
      size(std::max<unsigned>(kLeastRegisters, round_up(kFixedRegisters + temporaries, 2))),
      // Warps that trade registers count on the size of the block's pool.
      borrowed(!may_add_registers || !target.analysis.register_limits.empty() ||
               !is_launchable(declared(first_added(target) + size), target.shape)),
      code(*target.program.architecture, target.program.code),
      address(borrowed ? kFirstBorrowed : Reg{static_cast<uint8_t>(first_added(target))}),
      x(address + 2),
      y(address + 3),
      predicates(address + 4),
      pause(address + 5),
      temp(address + kFixedRegisters) {
  if (borrowed && !target.analysis.sets_stack_pointer) throw Refusal("it has neither spare registers nor a stack");
  const std::set<uint32_t>& limits = target.analysis.register_limits;
  if (!is_launchable(register_count(), target.shape) ||
      (!limits.empty() && declared(address.number + size) > *limits.begin())) {
    throw Refusal("its conditions need too many registers");
  }
}

uint32_t Workspace::register_count() const {
  return std::max(target.program.kernel.registers, declared(address.number + size));
}

At Workspace::home(Reg program) const {
  return {kStackPointer, int64_t{4} * (program.number - address.number) - 4 * int64_t{size}};
}

void Workspace::note_group() {
  code.active_lanes(group());
  if (borrowed) code.store_local({kStackPointer, -int64_t{stack_bytes()}}, group());
}

void Workspace::recall_group() {
  if (borrowed) code.load_local(group(), {kStackPointer, -int64_t{stack_bytes()}});
}

void Workspace::flush(Queue queue) {
  if (queue == Queue::kShared && target.clustered()) {
    // No register is free yet for the address of a dummy load. Shuffles go through the same unit.
    fence_block(code);
    code.flush(Queue::kShuffle);
  } else if (queue != Queue::kShared || target.slot.shared_bytes > 0) {
    code.flush(queue);
  }
}

void Workspace::open() {
  code.wait_for_program();
  for (unsigned queue = 0; queue < kQueueCount; ++queue) {
    if (target.analysis.untracked_queues[queue]) flush(Queue(queue));
  }
  // In pairs, because a stack frame is only aligned to eight bytes.
  for (unsigned i = 0; borrowed && i < size; i += 2) code.store_local(home(address + i), address + i, Width::k64);
  code.save_predicates(predicates);
}

void Workspace::close() {
  code.restore_predicates(predicates);
  for (unsigned i = 0; borrowed && i < size; i += 2) code.load_local(address + i, home(address + i), Width::k64);
}

void Workspace::read_program_register(Reg to, Reg program) {
  holds(program) ? code.load_local(to, home(program)) : code.mov(to, program);
}

void Workspace::write_program_register(Reg program, Reg from) {
  holds(program) ? code.store_local(home(program), from) : code.mov(program, from);
}

void Workspace::load_control(Reg to, size_t field, Width width) {
  code.mov64(address, target.control);
  code.load_global(to, {address, static_cast<int64_t>(field)}, width);
}

void Workspace::flatten(Reg to, Reg spare, Special first, Dim3 extent) {
  code.read(to, first);
  if (extent.y > 1) {
    code.read(spare, Special(static_cast<unsigned>(first) + 1));
    code.multiply_add(to, spare, extent.x, to);
  }
  if (extent.z > 1) {
    code.read(spare, Special(static_cast<unsigned>(first) + 2));
    code.multiply_add(to, spare, extent.x * extent.y, to);
  }
}

void Workspace::thread_index(Reg to, Reg spare) { flatten(to, spare, Special::kThreadX, target.shape.block); }

void Workspace::warp_index(Reg to, Reg spare) {
  thread_index(to, spare);
  code.shift_right(to, to, 5U);
}

void Workspace::block_index(Reg to, Reg spare) { flatten(to, spare, Special::kBlockX, target.shape.grid); }

void Workspace::shared_window(Reg to) {
  if (const std::optional<uint32_t> window = code.architecture().shared_window) {
    code.load_constant(to, {0, *window}, Width::k64);
  } else {
    code.mov(to, RZ);
    code.read(to + 1, Special::kSharedWindowHigh);
  }
}

void Workspace::make_shared_address(Reg offset, Reg spare) {
  if (!target.clustered()) return;
  code.read(spare, Special::kClusterRank);
  code.multiply_add(offset, spare, kSharedWindowSize, offset);
}

void Workspace::test_in_shared(Pred to, Reg shared_address, Reg spare) {
  if (target.clustered()) code.bit_and(spare, shared_address, kSharedWindowSize - 1);
  code.compare(to, target.clustered() ? spare : shared_address, Compare::kLess, target.slot.shared_bytes);
}

void Workspace::test_warp_stopped() {
  code.read(x, target.analysis.stopped_flag);
  code.compare(P0, x, Compare::kNotEqual, 0U);
}

void Workspace::exit() {
  exits_.push_back(code.here());
  code.exit();
}

}  // namespace warpstop::rewrite
