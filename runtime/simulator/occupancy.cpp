#include "runtime/simulator/occupancy.h"

#include <algorithm>

namespace warpstop::simulator {
namespace {

using cubin::AttributeId;

constexpr uint32_t kMostThreads = 1024, kMostStack = 512 << 10, kSharedGranule = 128;

uint32_t warps_that_fit(const Architecture& architecture, const cubin::Kernel& kernel) {
  const uint32_t per_warp = round_up(std::max(kernel.registers, 1U), kRegisterGranule) * kWarpSize;
  return std::min(architecture.warps_per_multiprocessor, kRegisterFiles * (kRegistersPerFile / per_warp));
}

bool within(Dim3 size, Dim3 most) { return most.contains({size.x - 1, size.y - 1, size.z - 1}); }

std::string cluster_obstacle(const Architecture& architecture, const cubin::Kernel& kernel, const LaunchShape& shape) {
  const Dim3 size = shape.cluster;
  if (shape.has_clusters() && architecture.sm < 90) return "clusters need sm_90 or later";
  if (!within(size, shape.grid) || size.volume() > kMostClusterBlocks) return "the cluster is empty or too large";
  if (shape.grid.x % size.x != 0 || shape.grid.y % size.y != 0 || shape.grid.z % size.z != 0) {
    return "the grid is not a whole number of clusters";
  }
  return size == declared_size(kernel, AttributeId::kBlocksPerCluster).value_or(size) ? ""
                                                                                      : "it declares another cluster";
}

}  // namespace

std::optional<Dim3> declared_size(const cubin::Kernel& kernel, AttributeId id) {
  const cubin::Attribute* attribute = cubin::find_attribute(kernel.attributes, id);
  if (attribute == nullptr) return std::nullopt;
  return Dim3{attribute->word(0), attribute->word(1), attribute->word(2)};
}

LaunchShape with_declared_cluster(const cubin::Kernel& kernel, LaunchShape shape) {
  const std::optional<Dim3> declared = declared_size(kernel, AttributeId::kBlocksPerCluster);
  if (declared && !shape.has_clusters()) {
    shape.cluster = *declared;
    shape.explicit_cluster = true;
  }
  return shape;
}

// A reserved part that comes first is counted in the kernel's own size, if it has one.
uint64_t shared_size(const Architecture& architecture, const cubin::Kernel& kernel, const LaunchShape& shape) {
  const uint64_t own = kernel.static_shared, reserved = architecture.reserved_shared();
  return round_up((architecture.reserves_first() ? std::max(own, reserved) : own + reserved) + shape.dynamic_shared,
                  kSharedGranule);
}

uint32_t stack_size(const Machine& machine, const cubin::Kernel& kernel) {
  const uint32_t limit = machine.stack_limit;
  return kernel.stack_size == cubin::Kernel::kUnboundedStack ? limit : std::max(kernel.stack_size, limit);
}

std::string obstacle(const Machine& machine, const cubin::Kernel& kernel, const LaunchShape& shape) {
  const Architecture& architecture = machine.architecture;
  if (!within(shape.grid, {0x7fffffff, 65535, 65535})) return "the grid is empty or too large";
  if (!within(shape.block, {1024, 1024, 64}) || shape.block.volume() > kMostThreads) {
    return "the block is empty or too large";
  }
  if (shape.block.volume() > declared_size(kernel, AttributeId::kMaxThreads).value_or(shape.block).volume() ||
      shape.block != declared_size(kernel, AttributeId::kRequiredThreads).value_or(shape.block)) {
    return "the block does not meet its launch bounds";
  }
  if (shape.warps_per_block() > warps_that_fit(architecture, kernel)) {
    return fmt::format("{} threads of {} registers do not fit", shape.threads_per_block(), kernel.registers);
  }
  if (shared_size(architecture, kernel, shape) > architecture.shared_per_multiprocessor) {
    return "it needs too much shared memory";
  }
  if (stack_size(machine, kernel) > std::min(kMostStack, machine.options.layout.stack_top))
    return "it needs too large a stack";
  return cluster_obstacle(architecture, kernel, shape);
}

uint32_t most_threads(const Architecture& architecture, const cubin::Kernel& kernel) {
  const Dim3 required = declared_size(kernel, AttributeId::kRequiredThreads).value_or(Dim3{kMostThreads});
  const uint32_t bound = declared_size(kernel, AttributeId::kMaxThreads).value_or(required).volume();
  return std::min({kMostThreads, bound, warps_that_fit(architecture, kernel) * kWarpSize});
}

uint32_t blocks_per_multiprocessor(const Architecture& architecture, const cubin::Kernel& kernel,
                                   const LaunchShape& shape) {
  const uint32_t by_shared =
      architecture.shared_per_multiprocessor / std::max<uint64_t>(shared_size(architecture, kernel, shape), 1);
  const uint32_t by_warps = warps_that_fit(architecture, kernel) / shape.warps_per_block();
  return std::min({architecture.blocks_per_multiprocessor, by_shared, by_warps});
}

// One cluster always fits: a GPU has the multiprocessors for it, however few this machine has.
uint32_t resident_blocks(const Machine& machine, const cubin::Kernel& kernel, const LaunchShape& shape) {
  if (!obstacle(machine, kernel, shape).empty()) return 0;
  const uint32_t each = blocks_per_multiprocessor(machine.architecture, kernel, shape);
  const uint32_t fit = each * machine.options.multiprocessors, cluster = shape.cluster.volume();
  const uint32_t most = shape.cooperative ? fit : std::min(machine.options.resident_blocks, fit);
  return std::max(most / cluster, 1U) * cluster;
}

}  // namespace warpstop::simulator
