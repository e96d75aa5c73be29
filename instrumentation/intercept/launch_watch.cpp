#include "instrumentation/intercept/launch_watch.h"

#include <algorithm>
#include <array>
#include <utility>

#include "instrumentation/driver/driver.h"
#include "instrumentation/intercept/arguments.h"
#include "instrumentation/intercept/captures.h"

namespace warpstop::intercept {
namespace {

LaunchWatcher* launch_watcher = nullptr;
/// The call that this thread is in. By its end, the arguments may be those of a stand-in.
thread_local std::optional<LaunchWatcher::Seen> launch_under_way;

}  // namespace

void watch_launches(LaunchWatcher& watcher) { launch_watcher = &watcher; }

void watch_launch_begin(const CUpti_CallbackData& data, const LaunchCall& launch, bool capturing) {
  if (launch_watcher == nullptr) return;
  LaunchWatcher::Seen seen{data.symbolName != nullptr ? data.symbolName : "?", 0, launch.kernel.shape};
  CU_TRY(cuCtxGetDevice, &seen.device);
  launch_watcher->launched(seen);
  if (capturing && is_being_captured(launch.stream)) return launch_watcher->withdrawn(seen, "captured in a graph");
  launch_under_way = seen;
}

void watch_launch_end(CUresult result) {
  const std::optional<LaunchWatcher::Seen> seen = std::exchange(launch_under_way, std::nullopt);
  if (seen && result != CUDA_SUCCESS) launch_watcher->withdrawn(*seen, "rejected: " + driver::describe(result));
}

void watch_graph_launch() {
  if (launch_watcher != nullptr) launch_watcher->graph_launched();
}

void watch_result(CUpti_CallbackId call, CUresult result) {
  constexpr std::array kFaults{
      CUDA_ERROR_ILLEGAL_ADDRESS,       CUDA_ERROR_LAUNCH_TIMEOUT,      CUDA_ERROR_ASSERT,
      CUDA_ERROR_HARDWARE_STACK_ERROR,  CUDA_ERROR_ILLEGAL_INSTRUCTION, CUDA_ERROR_MISALIGNED_ADDRESS,
      CUDA_ERROR_INVALID_ADDRESS_SPACE, CUDA_ERROR_INVALID_PC,          CUDA_ERROR_LAUNCH_FAILED};
  if (launch_watcher == nullptr) return;
  if (result != CUDA_SUCCESS) {
    if (std::ranges::count(kFaults, result) != 0) launch_watcher->faulted(driver::describe(result));
  } else if (call == CALL(cuCtxSynchronize) || call == CALL(cuCtxSynchronize_v2)) {
    launch_watcher->synchronized();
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
