#include "instrumentation/rewrite/rewriter.h"

#include <algorithm>

#include "instrumentation/rewrite/container.h"
#include "instrumentation/rewrite/routines.h"
#include "instrumentation/rewrite/sites.h"
#include "instrumentation/sass/quick.h"
#include "support/error.h"

namespace warpstop::rewrite {
namespace {

// The directory's keys are 32 bits wide.
constexpr uint64_t kMostBlocks = UINT32_MAX - 1;
constexpr uint32_t kMostThreads = 1024, kMostStack = 512 << 10, kMostShared = 1 << 20;
// A block gets shared memory in multiples of this.
constexpr uint32_t kSharedGranule = 128;

SlotLayout lay_out_slot(const Program& program, const Analysis& analysis, const LaunchShape& shape,
                        uint32_t stack_limit) {
  const cubin::Kernel& kernel = program.kernel;
  uint32_t stack = kernel.stack_size == cubin::Kernel::kUnboundedStack ? kernel.frame_size : kernel.stack_size;
  if (analysis.unbounded_stack) stack += stack_limit;
  uint64_t shared = 0;
  // Cooperative groups keep the state of tiles larger than a warp in the reserved part.
  const bool reserved = cubin::find_attribute(kernel.attributes, cubin::AttributeId::kUsesReservedShared) != nullptr;
  if (kernel.static_shared > 0 || shape.dynamic_shared > 0 || reserved) {
    shared = uint64_t{std::max(kernel.static_shared, program.architecture->reserved_shared)} + shape.dynamic_shared;
  }
  if (const uint32_t after = program.architecture->reserved_shared_after; reserved && after > 0) {
    shared = round_up(shared + after, kSharedGranule);
  }
  if (shared > kMostShared) throw Refusal("it asks for {} bytes of shared memory, more than a GPU has", shared);
  const uint32_t raised = analysis.register_limits.empty() ? 0 : std::min(*analysis.register_limits.rbegin(), 255U);
  return {.threads = shape.threads_per_block(),
          .registers = std::max({kernel.registers, raised, 4U}) - 2,
          .stack_words = std::min(stack, kMostStack) / 4,
          .shared_bytes = static_cast<uint32_t>(round_up(shared, 16))};
}

}  // namespace

uint64_t checked_block_count(const LaunchShape& shape) {
  if (shape.grid.volume() > kMostBlocks) throw Refusal("its grid has more than {} blocks", kMostBlocks);
  if (shape.grid.volume() == 0 || shape.block.volume() == 0 || shape.block.volume() > kMostThreads) {
    throw Refusal("no GPU can launch its shape");
  }
  return shape.grid.volume();
}

Target prepare(Program program, const LaunchShape& shape, uint32_t stack_limit, uint64_t control) {
  checked_block_count(shape);
  Analysis analysis = analyze(program);
  // Volatile loads end in order, so the compiler may track only the last. No dummy can follow them: it needs an
  // address. Products of matrices are alike, and a dummy one would need the whole warp.
  for (sass::Instruction& instruction : program.code) {
    instruction = sass::with_tracked_load(instruction, analysis.quiet_scoreboard);
    instruction = sass::with_tracked_product(*program.architecture, instruction, analysis.quiet_scoreboard);
  }
  const SlotLayout slot = lay_out_slot(program, analysis, shape, stack_limit);
  return {std::move(program), std::move(analysis), shape, slot, control};
}

Shadow make_shadow(const Target& target, std::span<const Trap> traps, const std::set<ResumePoint>& resume_points,
                   const Variant& variant) {
  Workspace workspace(target, plan_registers(target, traps, variant));
  sass::Assembler& code = workspace.code;
  const Routines routines(code);
  Sites sites(workspace, routines, traps, resume_points, variant);
  emit_entry(workspace, routines, sites.start(), std::ranges::any_of(traps, &Trap::filtered));
  sites.emit();
  emit_save(workspace, routines);
  emit_departure(workspace, routines);

  Shadow shadow{.landings = sites.emit_landings(), .moved = sites.moved()};
  shadow.ways_back.resize(kParkingPlaces + target.program.size() / 4);
  std::ranges::transform(routines.parking, shadow.ways_back.begin(),
                         [&](sass::Label place) { return code.offset_of(place); });
  for (const auto& [point, landing] : shadow.landings) {
    shadow.ways_back.at(kParkingPlaces + point.offset / 4 + static_cast<uint32_t>(point.way)) = landing;
  }
  shadow.image = write_container(target.program, {.code = code.finish(),
                                                  .moved = sites.moved(),
                                                  .exits = workspace.exits(),
                                                  .registers = workspace.plan.count,
                                                  .extra_stack = workspace.stack_bytes()});
  return shadow;
}

}  // namespace warpstop::rewrite
