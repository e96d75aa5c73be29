#include "runtime/cuda/intercept/kernel_call.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "runtime/cuda/driver/launching.h"
#include "runtime/cuda/intercept/graph_editing.h"

namespace warpstop::intercept {
namespace {

using driver::attribute_of;

bool fits_in(Dim3 extent, Dim3 largest) { return largest.contains({extent.x - 1, extent.y - 1, extent.z - 1}); }

void check_limits(CUfunction function, const LaunchShape& shape) {
  if (!fits_in(shape.grid, kLargestGrid) || !fits_in(shape.block, kLargestBlock) ||
      shape.block.volume() > attribute_of(function, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)) {
    throw InvalidLaunch("its grid or its block is empty or too large");
  }
  if (shape.dynamic_shared > attribute_of(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)) {
    throw InvalidLaunch("it asks for more shared memory than the kernel's attribute allows");
  }
  if (!divides(shape.cluster, shape.grid)) throw InvalidLaunch("its grid is no multiple of its cluster");
}

void check_residence(const Function& function, const LaunchShape& shape, std::optional<uint32_t> partition) {
  if (!shape.cooperative && shape.cluster.volume() == 1) return;
  uint64_t resident = function.resident_blocks(shape);
  if (partition)
    resident = resident * *partition / driver::current_device_attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  if (resident < shape.cluster.volume())
    throw InvalidLaunch("its cluster is larger than the kernel's attributes allow");
  if (shape.cooperative && resident < shape.grid.volume()) throw InvalidLaunch("its blocks cannot all run at once");
}

/// Whether the driver would launch this. It is asked by making a graph of it, which is never launched.
bool driver_accepts(CUfunction function, const LaunchShape& shape, ByteView parameters) {
  try {
    CU(cuGraphExecDestroy, driver::instantiate(KernelNodeParameters(function, shape, parameters).get()));
    return true;
  } catch (const Error&) {
    return false;
  }
}

/// The one buffer that holds all of a call's arguments; none if it gives them one by one, or gives none.
std::optional<ByteView> argument_buffer(const KernelCall& call) {
  if (call.packed) return *call.packed;
  if (call.extra == nullptr) return std::nullopt;
  if (call.values != nullptr) throw InvalidLaunch("it gives its parameters in two ways");
  const std::byte* start = nullptr;
  const size_t* size = nullptr;
  for (void** option = call.extra; option[0] != CU_LAUNCH_PARAM_END; option += 2) {
    if (option[0] == CU_LAUNCH_PARAM_BUFFER_POINTER) {
      start = static_cast<const std::byte*>(option[1]);
    } else if (option[0] == CU_LAUNCH_PARAM_BUFFER_SIZE) {
      size = static_cast<const size_t*>(option[1]);
    } else {
      throw InvalidLaunch("it has an extra option that is not known");
    }
  }
  return start != nullptr && size != nullptr ? ByteView(start, *size) : ByteView();
}

size_t end_of_parameters(std::span<const cubin::Parameter> layout) {
  size_t end = 0;
  for (const cubin::Parameter& each : layout) end = std::max<size_t>(end, each.offset + each.size);
  return end;
}

}  // namespace

bool divides(Dim3 part, Dim3 whole) {
  return part.volume() > 0 && whole.x % part.x == 0 && whole.y % part.y == 0 && whole.z % part.z == 0;
}

void KernelCall::apply(CUlaunchAttributeID id, const CUlaunchAttributeValue& value) {
  // From CUDA 13.2 on. Their other modes raise a limit for one launch, which is then taken for invalid.
  constexpr unsigned kPortableClusterSizeMode = 17, kSharedMemoryMode = 18;
  constexpr int kRequirePortable = 1;
  if (id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE) shape.cooperative = value.cooperative != 0;
  if (id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION) {
    const Dim3 cluster{value.clusterDim.x, value.clusterDim.y, value.clusterDim.z};
    shape.explicit_cluster = cluster != Dim3{0, 0, 0};
    shape.cluster = shape.explicit_cluster ? cluster : Dim3{};
  }
  int mode = 0;
  std::memcpy(&mode, &value, sizeof mode);
  if (static_cast<unsigned>(id) == kPortableClusterSizeMode) needs_portable_cluster = mode == kRequirePortable;
  if (static_cast<unsigned>(id) == kSharedMemoryMode) needs_portable_shared = mode == kRequirePortable;
}

void KernelCall::check(const cubin::Kernel& kernel) const {
  if (has_bad_options) throw InvalidLaunch("its flags or its stream do not suit the call");
  if ((needs_portable_cluster && shape.cluster.volume() > kPortableCluster) ||
      (needs_portable_shared && shape.dynamic_shared > kPortableShared)) {
    throw InvalidLaunch("it is not portable, though an attribute requires that");
  }
  const std::optional<ByteView> buffer = argument_buffer(*this);
  // The driver takes a shorter buffer. NCCL gives only the part of its parameters that it has filled.
  const size_t most = std::max<size_t>(end_of_parameters(kernel.parameters), kernel.parameter_size);
  if (buffer && (buffer->size() > most || (buffer->empty() && most > 0))) {
    throw InvalidLaunch(fmt::format("it gives {} bytes of parameters for {}", buffer->size(), kernel.parameter_size));
  }
}

Bytes KernelCall::parameters(std::span<const cubin::Parameter> layout) const {
  Bytes bytes(end_of_parameters(layout));
  if (const std::optional<ByteView> buffer = argument_buffer(*this)) {
    std::copy_n(buffer->begin(), std::min(buffer->size(), bytes.size()), bytes.begin());
    return bytes;
  }
  for (size_t i = 0; i < layout.size(); ++i) {
    if (values == nullptr || values[i] == nullptr) throw InvalidLaunch("it lacks a parameter");
    std::memcpy(bytes.data() + layout[i].offset, values[i], layout[i].size);
  }
  return bytes;
}

LaunchShape declared_shape(CUfunction function, const cubin::Kernel& kernel, LaunchShape given, ByteView parameters) {
  constexpr cubin::AttributeId kGridCountsClusters{0x5b};
  if (cubin::find_attribute(kernel.attributes, kGridCountsClusters) != nullptr) {
    throw Refusal("its grid is counted in clusters, as __block_size__ asks");
  }
  const cubin::Attribute* required = cubin::find_attribute(kernel.attributes, cubin::AttributeId::kRequiredThreads);
  if (required == nullptr) return given;
  const Dim3 declared{required->word(0), required->word(1), required->word(2)};
  // A tile kernel is launched with a block of one thread, which stands for the block that it is declared with.
  if (given.block != declared && (given.block != Dim3{} || !driver_accepts(function, given, parameters))) {
    throw InvalidLaunch("its block is not of the size that the kernel is declared with");
  }
  given.block = declared;
  return given;
}

Dim3 required_cluster(CUfunction function) {
  const uint32_t width = attribute_of(function, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH);
  if (width == 0) return {0, 0, 0};
  return {width, attribute_of(function, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT),
          attribute_of(function, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH)};
}

LaunchShape accepted_shape(const Function& launched, LaunchShape shape, std::optional<uint32_t> partition) {
  CUfunction function = launched.handle;
  if (const Dim3 required = required_cluster(function); required.x > 0) {
    if (shape.explicit_cluster && shape.cluster != required) throw InvalidLaunch("the kernel requires another cluster");
    shape.cluster = required;
    shape.explicit_cluster = true;
  }
  if (!shape.explicit_cluster && attribute_of(function, CU_FUNC_ATTRIBUTE_CLUSTER_SIZE_MUST_BE_SET) != 0) {
    throw InvalidLaunch("the kernel requires a cluster");
  }
  check_limits(function, shape);
  check_residence(launched, shape, partition);
  return shape;
}

}  // namespace warpstop::intercept
