#pragma once

#include "instrumentation/rewrite/codegen/register_plan.h"
#include "instrumentation/sass/assembler.h"

namespace warpstop::rewrite {

/// The registers that generated code works in, and the steps that all its routines share.
///
/// Between open() and close() these registers and all seven predicates are free, borrowed or not.
/// Code there must not diverge, since the lanes would never meet again: it branches only on what all lanes agree on.
class Workspace {
 public:
  Workspace(const ShadowSpec& spec, const RegisterPlan& plan);

  const ShadowSpec& spec;
  const RegisterPlan plan;
  sass::Assembler code;

  const sass::Reg address;     ///< a pair; the first of the workspace, and a multiple of four
  const sass::Reg x, y;        ///< together an aligned pair
  const sass::Reg predicates;  ///< while open, the program's: bit N is PN. Not free
  const sass::Reg stop_point;  ///< where the thread is stopping
  const sass::Reg temp;        ///< an aligned pair; from temp + 2 on, an aligned quad

  /// Lanes that jump through a register may be suspended at the jump, together, and part only on waking. So that they
  /// can be restored together, they note who they are before it and recall it on arrival. Added registers
  /// need not be open for that.
  void note_group();
  void recall_group();
  sass::Reg group() const { return temp + 5; }

  /// With the workspace closed: has the next instruction wait until one of the program's registers has its value.
  void wait_for(sass::Reg reg);

  void open();
  void close();
  /// While open, these reach the program's registers, borrowed or not.
  void read_kernel_register(sass::Reg to, sass::Reg reg);
  void write_kernel_register(sass::Reg reg, sass::Reg from);
  bool holds(sass::Reg reg) const { return plan.borrowed && reg.number - unsigned{address.number} < plan.size; }

  /// Loads a field of the launch's Control. Changes `address`.
  void load_control(sass::Reg to, size_t field, sass::Width width = sass::Width::k32);
  /// The flat indexes. Each changes `spare` too.
  void thread_index(sass::Reg to, sass::Reg spare);
  void warp_index(sass::Reg to, sass::Reg spare);
  void block_index(sass::Reg to, sass::Reg spare);
  /// The pair `to` = the generic address of shared address 0.
  void shared_window(sass::Reg to);
  /// Turns an offset into this block's shared memory into its address, which in a cluster names the block too.
  void make_shared_address(sass::Reg offset, sass::Reg spare);
  /// `to` = whether such an address is inside the saved part.
  void test_in_shared(sass::Pred to, sass::Reg shared_address, sass::Reg spare);
  /// P0 = whether a group of this warp has stopped. If one has, `x` = the lanes that have not.
  void test_warp_stopped();
  void exit();

  uint32_t stack_bytes() const { return plan.borrowed ? 4 * plan.size + 8 : 0; }
  const std::vector<uint32_t>& exits() const { return exits_; }

 private:
  void flush(sass::Queue queue);
  sass::At home(sass::Reg reg) const;
  void flatten(sass::Reg to, sass::Reg spare, sass::Special first, Dim3 extent);

  std::vector<uint32_t> exits_;
};

}  // namespace warpstop::rewrite
