#include "runtime/cuda/intercept/launch_watch.h"

#include <algorithm>
#include <array>
#include <utility>

#include "runtime/cuda/driver/driver.h"
#include "runtime/cuda/intercept/arguments.h"
#include "runtime/cuda/intercept/captures.h"

namespace warpstop::intercept {
namespace {

/// The call that this thread is in. By its end, the arguments may be those of a stand-in.
thread_local std::optional<Seen> launch_under_way;

}  // namespace

void watch_launch_begin(Listener& listener, const CUpti_CallbackData& data, const LaunchCall& launch, bool capturing) {
  Seen seen{data.symbolName != nullptr ? data.symbolName : "?", 0, launch.kernel.shape};
  CU_TRY(cuCtxGetDevice, &seen.device);
  listener.launched(seen);
  if (capturing && is_being_captured(launch.stream)) return listener.withdrawn(seen, "captured in a graph");
  launch_under_way = seen;
}

void watch_launch_end(Listener& listener, CUresult result) {
  const std::optional<Seen> seen = std::exchange(launch_under_way, std::nullopt);
  if (seen && result != CUDA_SUCCESS) listener.withdrawn(*seen, "rejected: " + driver::describe(result));
}

void watch_result(Listener& listener, CUpti_CallbackId call, CUresult result) {
  constexpr std::array kFaults{
      CUDA_ERROR_ILLEGAL_ADDRESS,       CUDA_ERROR_LAUNCH_TIMEOUT,      CUDA_ERROR_ASSERT,
      CUDA_ERROR_HARDWARE_STACK_ERROR,  CUDA_ERROR_ILLEGAL_INSTRUCTION, CUDA_ERROR_MISALIGNED_ADDRESS,
      CUDA_ERROR_INVALID_ADDRESS_SPACE, CUDA_ERROR_INVALID_PC,          CUDA_ERROR_LAUNCH_FAILED};
  if (result != CUDA_SUCCESS) {
    if (std::ranges::count(kFaults, result) != 0) listener.faulted(result);
  } else if (call == CALL(cuCtxSynchronize) || call == CALL(cuCtxSynchronize_v2)) {
    listener.synchronized();
  }
}

std::span<const CUpti_CallbackId> waiting_calls() {
  static constexpr auto kCalls = std::to_array<CUpti_CallbackId>(
      {CALL(cuCtxSynchronize), CALL(cuCtxSynchronize_v2), CALL(cuStreamSynchronize), CALL(cuStreamSynchronize_ptsz),
       CALL(cuEventSynchronize), CALL(cuMemcpyDtoH_v2), CALL(cuMemcpyDtoH_v2_ptds), CALL(cuMemcpyDtoHAsync_v2),
       CALL(cuMemcpyDtoHAsync_v2_ptsz), CALL(cuMemcpy), CALL(cuMemcpy_ptds)});
  return kCalls;
}

}  // namespace warpstop::intercept
