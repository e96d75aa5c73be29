#include "instrumentation/intercept/launch_call.h"

#include <algorithm>
#include <array>

#include "instrumentation/intercept/arguments.h"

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

bool is_cooperative(CUpti_CallbackId call) {
  return call == CALL(cuLaunchCooperativeKernel) || call == CALL(cuLaunchCooperativeKernel_ptsz);
}

/// Other work may wait for these. The rest describe the kernel, and may not suit its stand-in.
bool records_event(const CUlaunchAttribute& attribute) {
  return attribute.id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT ||
         attribute.id == CU_LAUNCH_ATTRIBUTE_LAUNCH_COMPLETION_EVENT;
}

/// The program's own configuration is not ours to change, and the copy must outlive the callback.
const CUlaunchConfig* stand_in_config(const CUlaunchConfig& original) {
  thread_local CUlaunchConfig config;
  thread_local std::vector<CUlaunchAttribute> attributes;
  attributes.clear();
  std::ranges::copy_if(std::span(original.attrs, original.numAttrs), std::back_inserter(attributes), records_event);
  shrink(config = original);
  config.attrs = attributes.data();
  config.numAttrs = attributes.size();
  return &config;
}

}  // namespace

std::span<const CUpti_CallbackId> LaunchCall::calls() {
  static constexpr auto kCalls = std::to_array<CUpti_CallbackId>(
      {CALL(cuLaunchKernel), CALL(cuLaunchKernel_ptsz), CALL(cuLaunchKernelEx), CALL(cuLaunchKernelEx_ptsz),
       CALL(cuLaunchCooperativeKernel), CALL(cuLaunchCooperativeKernel_ptsz)});
  return kCalls;
}

std::optional<LaunchCall> LaunchCall::of(CUpti_CallbackId call, const CUpti_CallbackData& data) {
  LaunchCall launch;
  launch.call_ = call;
  launch.data_ = &data;
  if (call == CALL(cuLaunchKernel) || call == CALL(cuLaunchKernel_ptsz)) {
    const auto& given = arguments<cuLaunchKernel_params>(data);
    launch.kernel = {given.f, shape_of(given), given.kernelParams, given.extra};
    launch.stream = given.hStream;
  } else if (is_extended(call)) {
    const auto& given = arguments<cuLaunchKernelEx_params>(data);
    if (given.config == nullptr || (given.config->attrs == nullptr && given.config->numAttrs > 0)) return std::nullopt;
    launch.kernel = {given.f, shape_of(*given.config), given.kernelParams, given.extra};
    launch.stream = given.config->hStream;
    for (const CUlaunchAttribute& attribute : std::span(given.config->attrs, given.config->numAttrs)) {
      launch.kernel.apply(attribute.id, attribute.value);
    }
  } else if (is_cooperative(call)) {
    const auto& given = arguments<cuLaunchCooperativeKernel_params>(data);
    launch.kernel = {given.f, shape_of(given), given.kernelParams};
    launch.kernel.shape.cooperative = true;
    launch.stream = given.hStream;
  }
  if (launch.kernel.function == nullptr) return std::nullopt;
  launch.stream = meant_stream(launch.stream, data);
  return launch;
}

bool LaunchCall::records_events() const {
  if (!is_extended(call_)) return false;
  const CUlaunchConfig& config = *arguments<cuLaunchKernelEx_params>(*data_).config;
  return std::ranges::any_of(std::span(config.attrs, config.numAttrs), records_event);
}

void LaunchCall::replace_with(CUfunction nothing) const {
  if (is_extended(call_)) {
    auto& given = arguments<cuLaunchKernelEx_params>(*data_);
    given = {stand_in_config(*given.config), nothing};
  } else if (is_cooperative(call_)) {
    auto& given = arguments<cuLaunchCooperativeKernel_params>(*data_);
    shrink(given = {.f = nothing, .hStream = given.hStream});
  } else {
    auto& given = arguments<cuLaunchKernel_params>(*data_);
    shrink(given = {.f = nothing, .hStream = given.hStream});
  }
}

}  // namespace warpstop::intercept
