#include "runtime/cuda/intercept/rejections.h"

#include <array>

#include "runtime/cuda/intercept/kernel_call.h"
#include "support/words.h"

namespace warpstop::intercept {
namespace {

using driver::attribute_of;
using driver::current_device_attribute;

std::string broken_extent(std::string_view name, Dim3 given, Dim3 largest) {
  for (const auto& [letter, axis] : {std::pair('x', &Dim3::x), std::pair('y', &Dim3::y), std::pair('z', &Dim3::z)}) {
    if (given.*axis == 0) return fmt::format("{}.{} is 0, and must be at least 1", name, letter);
    if (given.*axis > largest.*axis)
      return fmt::format("{}.{} is {}, and the limit is {}", name, letter, given.*axis, largest.*axis);
  }
  return "";
}

std::optional<Dim3> declared_threads(const Function& function, cubin::AttributeId id) {
  const cubin::Attribute* found = function.image ? cubin::find_attribute(function.code().attributes, id) : nullptr;
  return found != nullptr ? std::optional(Dim3{found->word(0), found->word(1), found->word(2)}) : std::nullopt;
}

std::string broken_block_limit(const Function& function, const LaunchShape& shape) {
  const uint64_t threads = shape.block.volume();
  const std::string lead = fmt::format("its block has {} threads", threads);
  if (const uint32_t most = current_device_attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK); threads > most) {
    return fmt::format("{}, and the limit is {}", lead, most);
  }
  if (const auto bounds = declared_threads(function, cubin::AttributeId::kMaxThreads);
      bounds && threads > bounds->volume()) {
    return fmt::format("{}, and the kernel's __launch_bounds__ allow {}", lead, bounds->volume());
  }
  const auto required = declared_threads(function, cubin::AttributeId::kRequiredThreads);
  if (required && shape.block != *required && shape.block != Dim3{}) {
    return fmt::format("its block is {}, and the kernel requires {}", coordinates_text(shape.block),
                       coordinates_text(*required));
  }
  const uint32_t most = attribute_of(function.handle, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
  if (threads <= most) return "";
  return fmt::format("{} of {} registers each, and a block's {} registers allow only {} such threads", lead,
                     attribute_of(function.handle, CU_FUNC_ATTRIBUTE_NUM_REGS),
                     current_device_attribute(CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK), most);
}

std::string broken_shared_limit(const Function& function, const LaunchShape& shape) {
  const uint32_t allowed = attribute_of(function.handle, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
  if (shape.dynamic_shared <= allowed) return "";
  const uint64_t fixed = attribute_of(function.handle, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
  const uint32_t most = current_device_attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
  const std::string lead = fmt::format("it asks for {} bytes of dynamic shared memory", shape.dynamic_shared);
  if (fixed + shape.dynamic_shared > most) {
    return fmt::format("{} beside {} of static, and the device's limit is {} in all", lead, fixed, most);
  }
  return fmt::format("{}, and the kernel's limit is {} until cudaFuncAttributeMaxDynamicSharedMemorySize raises it",
                     lead, allowed);
}

std::string broken_cluster_limit(const Function& function, const LaunchShape& given) {
  const Dim3 required = required_cluster(function.handle);
  LaunchShape shape = given;
  if (required.x != 0) shape.cluster = required;
  const std::string cluster = coordinates_text(shape.cluster);
  if (given.explicit_cluster && given.cluster != shape.cluster) {
    return fmt::format("its cluster is {}, and the kernel requires {}", coordinates_text(given.cluster), cluster);
  }
  if (required.x == 0 && !given.explicit_cluster) {
    const bool needed = attribute_of(function.handle, CU_FUNC_ATTRIBUTE_CLUSTER_SIZE_MUST_BE_SET) != 0;
    return needed ? "it gives no cluster size, and the kernel requires one" : "";
  }
  if (current_device_attribute(CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH) == 0) return "the device has no clusters";
  if (!divides(shape.cluster, shape.grid)) return fmt::format("its grid is no multiple of its cluster, {}", cluster);
  const std::string lead = fmt::format("its cluster has {} blocks", shape.cluster.volume());
  if (shape.cluster.volume() > kPortableCluster &&
      attribute_of(function.handle, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED) == 0) {
    return fmt::format("{}, and the limit is {} without cudaFuncAttributeNonPortableClusterSizeAllowed", lead,
                       kPortableCluster);
  }
  return function.resident_blocks(shape) < shape.cluster.volume() ? lead + ", more than the device can run together"
                                                                  : "";
}

std::string broken_cooperative_limit(const Function& function, const LaunchShape& shape) {
  if (!shape.cooperative || shape.grid.volume() <= function.resident_blocks(shape)) return "";
  return fmt::format("its cooperative grid has {} blocks, and the device holds {} at once", shape.grid.volume(),
                     function.resident_blocks(shape));
}

}  // namespace

std::string broken_limit(const Function& function, const LaunchShape& shape) {
  std::string broken = broken_extent("gridDim", shape.grid, kLargestGrid);
  if (broken.empty()) broken = broken_extent("blockDim", shape.block, kLargestBlock);
  for (const auto test : {broken_block_limit, broken_shared_limit, broken_cluster_limit, broken_cooperative_limit}) {
    if (broken.empty()) broken = test(function, shape);
  }
  return broken;
}

}  // namespace warpstop::intercept
