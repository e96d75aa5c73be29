#include "runtime/cuda/intercept/contexts.h"

#include <array>
#include <atomic>
#include <map>
#include <mutex>

#include "runtime/cuda/driver/driver.h"
#include "runtime/cuda/intercept/arguments.h"

namespace warpstop::intercept {
namespace {

struct GreenContexts {
  struct Entry {
    CUgreenCtx handle;
    CUcontext primary;
  };

  std::atomic<bool> any = false;  ///< most programs never make one, and pay for nothing more than this
  std::mutex mutex;
  std::map<CUcontext, Entry> live;
};

GreenContexts& green_contexts() {
  static auto& all = *new GreenContexts;  // the driver calls back until the process is gone
  return all;
}

/// The green context retains its primary context, so releasing that here does not end it.
void add_green_context(CUgreenCtx handle, CUdevice device) {
  CUcontext context = nullptr, primary = nullptr;
  CU(cuCtxFromGreenCtx, &context, handle);
  CU(cuDevicePrimaryCtxRetain, &primary, device);
  CU(cuDevicePrimaryCtxRelease, device);
  const std::lock_guard lock(green_contexts().mutex);
  green_contexts().live[context] = {handle, primary};
  green_contexts().any = true;
}

/// Some drivers answer cuStreamGetCtx only for streams that are not green.
CUcontext context_of_stream(CUstream stream) {
  CUcontext context = nullptr;
  CUgreenCtx green = nullptr;
  if (green_contexts().any) CU_TRY(cuStreamGetGreenCtx, stream, &green);
  const CUresult result =
      green != nullptr ? CU_TRY(cuCtxFromGreenCtx, &context, green) : CU_TRY(cuStreamGetCtx, stream, &context);
  return result == CUDA_SUCCESS ? context : nullptr;
}

}  // namespace

std::span<const CUpti_CallbackId> green_context_calls() {
  static constexpr auto kCalls = std::to_array<CUpti_CallbackId>({CALL(cuGreenCtxCreate), CALL(cuGreenCtxDestroy)});
  return kCalls;
}

void note_green_context(CUpti_CallbackId call, const CUpti_CallbackData& data) {
  if (call == CALL(cuGreenCtxCreate)) {
    const auto& given = arguments<cuGreenCtxCreate_params>(data);
    add_green_context(*given.phCtx, given.dev);
  } else if (call == CALL(cuGreenCtxDestroy)) {
    CUgreenCtx gone = arguments<cuGreenCtxDestroy_params>(data).hCtx;
    const std::lock_guard lock(green_contexts().mutex);
    std::erase_if(green_contexts().live, [&](const auto& entry) { return entry.second.handle == gone; });
  }
}

CUcontext owner_of(CUcontext context) {
  if (!green_contexts().any) return context;
  const std::lock_guard lock(green_contexts().mutex);
  const auto green = green_contexts().live.find(context);
  return green != green_contexts().live.end() ? green->second.primary : context;
}

Queue Queue::of(const CUpti_CallbackData& data, CUstream stream) {
  CUcontext current = data.context;
  if (green_contexts().any) CU_TRY(cuCtxGetCurrent, &current);  // CUPTI may name the primary context instead
  CUcontext context = is_default_stream(stream) ? current : context_of_stream(stream);
  CUcontext owner = owner_of(context);
  return {stream, context, owner, context == current && context == owner};
}

std::optional<uint32_t> Queue::partition() const {
  CUdevResource resource{};
  if (context == owner || CU_TRY(cuCtxGetDevResource, context, &resource, CU_DEV_RESOURCE_TYPE_SM) != CUDA_SUCCESS) {
    return std::nullopt;
  }
  return resource.sm.smCount;
}

CUevent Queue::record_event() const {
  const driver::OwnCalls own(context);
  CUevent event = nullptr;
  CU(cuEventCreate, &event, CU_EVENT_DISABLE_TIMING);
  const CUresult recorded = CU_TRY(cuEventRecord, event, stream);
  if (recorded != CUDA_SUCCESS) CU_TRY(cuEventDestroy, event);
  driver::check(recorded, "cuEventRecord");
  return event;
}

}  // namespace warpstop::intercept
