#include "instrumentation/rewrite/rewriter.h"

#include <algorithm>

#include "instrumentation/rewrite/container.h"
#include "instrumentation/rewrite/routines.h"
#include "instrumentation/rewrite/sites.h"
#include "instrumentation/sass/latency.h"
#include "instrumentation/sass/placement.h"
#include "support/error.h"

namespace warpstop::rewrite {
namespace {

// The directory's keys are 32 bits wide.
constexpr uint64_t kMostBlocks = UINT32_MAX - 1;
constexpr uint32_t kMostThreads = 1024, kMostStack = 512 << 10, kMostShared = 1 << 20;
// A block gets shared memory in multiples of this.
constexpr uint32_t kSharedGranule = 128;

/// The part of a kernel's stack that the compiler could count.
uint32_t counted_stack(const cubin::Kernel& kernel) {
  return kernel.stack_size == cubin::Kernel::kUnboundedStack ? kernel.frame_size : kernel.stack_size;
}

/// The stack that a shadow declares. Where the need is unbounded the program may use all that the context's limit
/// gives, so `extra` bytes must come on top of that limit. The driver raises it for a kernel that declares more.
uint32_t declared_stack(const Target& target, uint32_t extra) {
  constexpr uint32_t kStackGranule = 16;
  const cubin::Kernel& kernel = target.program.kernel;
  if (extra == 0) return kernel.stack_size;
  const uint32_t counted = counted_stack(kernel), saved = 4 * target.slot.stack_words;
  if (!target.analysis.unbounded_stack) return counted + extra;
  if (saved + extra > kMostStack) throw Refusal("it has neither spare registers nor room for a larger stack");
  const uint32_t limit = saved - std::min(saved, counted);
  return round_up(std::max(counted, limit) + extra, kStackGranule);
}

SlotLayout lay_out_slot(const Program& program, const Analysis& analysis, const LaunchShape& shape,
                        uint32_t stack_limit) {
  const cubin::Kernel& kernel = program.kernel;
  uint32_t stack = counted_stack(kernel);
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
  sass::track_variable_latencies(*program.architecture, program.code, analysis.quiet_scoreboard);
  const SlotLayout slot = lay_out_slot(program, analysis, shape, stack_limit);
  return {std::move(program), std::move(analysis), shape, slot, control};
}

std::optional<std::string> why_placement_matters(const Program& program) {
  for (uint32_t offset = 0; offset < program.size(); offset += sass::kInstructionSize) {
    if (const auto name = sass::placement_read(*program.architecture, program.through(offset))) {
      return fmt::format("it reads {} at {}, and a stop would change that value", *name, program.describe(offset));
    }
  }
  return std::nullopt;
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

  Shadow shadow{.landings = sites.emit_landings(), .moved = sites.moved(), .owners = sites.owners()};
  shadow.ways_back.resize(kParkingPlaces + target.program.size() / 4);
  std::ranges::transform(routines.parking, shadow.ways_back.begin(),
                         [&](sass::Label place) { return code.offset_of(place); });
  for (const auto& [point, landing] : shadow.landings) {
    shadow.ways_back.at(kParkingPlaces + point.offset / 4 + static_cast<uint32_t>(point.way)) = landing;
  }
  const uint32_t extra_stack = workspace.stack_bytes();
  shadow.image = write_container(target.program, {.code = code.finish(),
                                                  .moved = sites.moved(),
                                                  .exits = workspace.exits(),
                                                  .registers = workspace.plan.count,
                                                  .frame_size = counted_stack(target.program.kernel) + extra_stack,
                                                  .stack_size = declared_stack(target, extra_stack)});
  return shadow;
}

}  // namespace warpstop::rewrite
