#include "instrumentation/intercept/launch_call.h"

#include <algorithm>
#include <array>

#include "instrumentation/intercept/arguments.h"
#include "support/error.h"

namespace warpstop::intercept {
namespace {

template <typename Call>
LaunchShape shape_of(const Call& call) {
  return {{call.gridDimX, call.gridDimY, call.gridDimZ},
          {call.blockDimX, call.blockDimY, call.blockDimZ},
          call.sharedMemBytes};
}

template <typename Call>
void shrink(Call& call) {
  call.gridDimX = call.gridDimY = call.gridDimZ = call.blockDimX = call.blockDimY = call.blockDimZ = 1;
  call.sharedMemBytes = 0;
}

bool is_extended(CUpti_CallbackId call) {
  return call == CALL(cuLaunchKernelEx) || call == CALL(cuLaunchKernelEx_ptsz);
}

uint64_t attribute_of(CUfunction function, CUfunction_attribute attribute) {
  int value = 0;
  CU(cuFuncGetAttribute, &value, attribute, function);
  return value;
}

}  // namespace

std::span<const CUpti_CallbackId> LaunchCall::calls() {
  static constexpr auto kCalls = std::to_array<CUpti_CallbackId>(
      {CALL(cuLaunchKernel), CALL(cuLaunchKernel_ptsz), CALL(cuLaunchKernelEx), CALL(cuLaunchKernelEx_ptsz),
       CALL(cuLaunchCooperativeKernel), CALL(cuLaunchCooperativeKernel_ptsz), CALL(cuGraphAddKernelNode_v2)});
  return kCalls;
}

std::optional<LaunchCall> LaunchCall::of(CUpti_CallbackId call, const CUpti_CallbackData& data) {
  LaunchCall launch;
  launch.call_ = call;
  launch.data_ = &data;
  if (call == CALL(cuLaunchKernel) || call == CALL(cuLaunchKernel_ptsz)) {
    const auto& given = arguments<cuLaunchKernel_params>(data);
    launch.function = given.f;
    launch.stream = given.hStream;
    launch.shape = shape_of(given);
    launch.values_ = given.kernelParams;
    launch.extra_ = given.extra;
  } else if (is_extended(call)) {
    const auto& given = arguments<cuLaunchKernelEx_params>(data);
    if (given.config == nullptr || (given.config->attrs == nullptr && given.config->numAttrs > 0)) return std::nullopt;
    launch.function = given.f;
    launch.stream = given.config->hStream;
    launch.shape = shape_of(*given.config);
    launch.values_ = given.kernelParams;
    launch.extra_ = given.extra;
    launch.attributes_ = {given.config->attrs, given.config->numAttrs};
  } else if (call == CALL(cuLaunchCooperativeKernel) || call == CALL(cuLaunchCooperativeKernel_ptsz)) {
    launch.function = arguments<cuLaunchCooperativeKernel_params>(data).f;
  } else if (call == CALL(cuGraphAddKernelNode_v2)) {
    const CUDA_KERNEL_NODE_PARAMS* node = arguments<cuGraphAddKernelNode_v2_params>(data).nodeParams;
    if (node != nullptr)
      launch.function = node->func != nullptr ? node->func : reinterpret_cast<CUfunction>(node->kern);
  }
  const bool per_thread = call == CALL(cuLaunchKernel_ptsz) || call == CALL(cuLaunchKernelEx_ptsz);
  if (per_thread && launch.stream == nullptr) launch.stream = CU_STREAM_PER_THREAD;
  return launch.function != nullptr ? std::optional(launch) : std::nullopt;
}

void LaunchCall::check_attributes() const {
  for (const CUlaunchAttribute& attribute : attributes_) {
    if (attribute.id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE && attribute.value.cooperative != 0) {
      throw Refusal("it is a cooperative launch");
    }
    const auto& cluster = attribute.value.clusterDim;
    if (attribute.id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION && cluster.x * cluster.y * cluster.z > 1) {
      throw Refusal("it uses thread block clusters");
    }
  }
}

void LaunchCall::check(CUfunction loaded) const {
  if (call_ == CALL(cuGraphAddKernelNode_v2)) throw Refusal("it is a node of a CUDA graph");
  if (call_ == CALL(cuLaunchCooperativeKernel) || call_ == CALL(cuLaunchCooperativeKernel_ptsz)) {
    throw Refusal("it is a cooperative launch");
  }
  check_attributes();
  CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
  CU(cuStreamIsCapturing, stream, &capture);
  if (capture != CU_STREAM_CAPTURE_STATUS_NONE) throw Refusal("it is being captured into a CUDA graph");
  if (attribute_of(loaded, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH) > 0)
    throw Refusal("it uses thread block clusters");
}

bool LaunchCall::asks_too_much(CUfunction loaded) const {
  return shape.block.volume() > attribute_of(loaded, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK) ||
         shape.dynamic_shared > attribute_of(loaded, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) ||
         shape.block.volume() == 0 || shape.grid.volume() == 0;
}

Bytes LaunchCall::parameters(const cubin::Kernel& kernel) const {
  Bytes bytes(kernel.parameter_size);
  if (bytes.empty()) return bytes;
  if (values_ != nullptr && extra_ == nullptr) {
    for (size_t i = 0; i < kernel.parameters.size(); ++i) {
      std::memcpy(bytes.data() + kernel.parameters[i].offset, values_[i], kernel.parameters[i].size);
    }
    return bytes;
  }
  const void* buffer = nullptr;
  size_t size = 0;
  for (void** option = extra_; option != nullptr && option[0] != CU_LAUNCH_PARAM_END; option += 2) {
    if (option[0] == CU_LAUNCH_PARAM_BUFFER_POINTER) buffer = option[1];
    if (option[0] == CU_LAUNCH_PARAM_BUFFER_SIZE) size = *static_cast<const size_t*>(option[1]);
  }
  if (buffer == nullptr || values_ != nullptr) throw Refusal("the launch does not give its parameters in one way");
  std::memcpy(bytes.data(), buffer, std::min(size, bytes.size()));
  return bytes;
}

void LaunchCall::replace_with(CUfunction nothing) const {
  const auto replace = [&](auto& given) {
    given.f = nothing;
    given.kernelParams = given.extra = nullptr;
  };
  if (!is_extended(call_)) {
    replace(arguments<cuLaunchKernel_params>(*data_));
    shrink(arguments<cuLaunchKernel_params>(*data_));
    return;
  }
  // The program's own configuration is not ours to change, and the copy must outlive this callback.
  thread_local CUlaunchConfig config;
  auto& given = arguments<cuLaunchKernelEx_params>(*data_);
  shrink(config = *given.config);
  given.config = &config;
  replace(given);
}

}  // namespace warpstop::intercept
