#include "instrumentation/intercept/kernel_call.h"

#include <algorithm>

#include "instrumentation/driver/launching.h"
#include "support/error.h"

namespace warpstop::intercept {
namespace {

using driver::attribute_of;

bool divides(Dim3 part, Dim3 whole) {
  return part.volume() > 0 && whole.x % part.x == 0 && whole.y % part.y == 0 && whole.z % part.z == 0;
}

bool within_limits(CUfunction function, const LaunchShape& shape) {
  if (shape.block.volume() == 0 || shape.grid.volume() == 0 || !divides(shape.cluster, shape.grid) ||
      shape.block.volume() > attribute_of(function, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK) ||
      shape.dynamic_shared > attribute_of(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)) {
    return false;
  }
  if (shape.cooperative) return shape.grid.volume() <= driver::resident_blocks(function, shape);
  return shape.cluster.volume() == 1 || driver::resident_blocks(function, shape) > 0;
}

}  // namespace

void KernelCall::apply(CUlaunchAttributeID id, const CUlaunchAttributeValue& value) {
  if (id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE) shape.cooperative = value.cooperative != 0;
  if (id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION) {
    const Dim3 cluster{value.clusterDim.x, value.clusterDim.y, value.clusterDim.z};
    shape.explicit_cluster = cluster != Dim3{0, 0, 0};
    shape.cluster = shape.explicit_cluster ? cluster : Dim3{};
  }
}

Bytes KernelCall::parameters(std::span<const cubin::Parameter> layout) const {
  Bytes bytes;
  for (const cubin::Parameter& each : layout) bytes.resize(std::max<size_t>(bytes.size(), each.offset + each.size));
  if (bytes.empty()) return bytes;
  if (values != nullptr && extra == nullptr) {
    for (size_t i = 0; i < layout.size(); ++i) std::memcpy(bytes.data() + layout[i].offset, values[i], layout[i].size);
    return bytes;
  }
  const void* buffer = nullptr;
  size_t size = 0;
  for (void** option = extra; option != nullptr && option[0] != CU_LAUNCH_PARAM_END; option += 2) {
    if (option[0] == CU_LAUNCH_PARAM_BUFFER_POINTER) buffer = option[1];
    if (option[0] == CU_LAUNCH_PARAM_BUFFER_SIZE) size = *static_cast<const size_t*>(option[1]);
  }
  if (buffer == nullptr || values != nullptr) throw Refusal("the launch does not give its parameters in one way");
  std::memcpy(bytes.data(), buffer, std::min(size, bytes.size()));
  return bytes;
}

void check_shape_is_literal(const cubin::Kernel& kernel, const LaunchShape& shape) {
  constexpr cubin::AttributeId kGridCountsClusters{0x5b};
  if (cubin::find_attribute(kernel.attributes, kGridCountsClusters) != nullptr) {
    throw Refusal("its grid is counted in clusters, as __block_size__ asks");
  }
  const cubin::Attribute* required = cubin::find_attribute(kernel.attributes, cubin::AttributeId::kRequiredThreads);
  if (required != nullptr && shape.block != Dim3{required->word(0), required->word(1), required->word(2)}) {
    throw Refusal("its launch does not give the size of block that it is declared with");
  }
}

std::optional<LaunchShape> accepted_shape(CUfunction function, LaunchShape shape) {
  if (const uint32_t width = attribute_of(function, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH); width > 0) {
    const Dim3 required{width, attribute_of(function, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT),
                        attribute_of(function, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH)};
    if (shape.explicit_cluster && shape.cluster != required) return std::nullopt;
    shape.cluster = required;
    shape.explicit_cluster = true;
  }
  if (!shape.explicit_cluster && attribute_of(function, CU_FUNC_ATTRIBUTE_CLUSTER_SIZE_MUST_BE_SET) != 0) {
    return std::nullopt;
  }
  return within_limits(function, shape) ? std::optional(shape) : std::nullopt;
}

}  // namespace warpstop::intercept
