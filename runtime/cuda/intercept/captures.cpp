#include "runtime/cuda/intercept/captures.h"

#include <array>
#include <string_view>

#include "runtime/cuda/driver/driver.h"
#include "runtime/cuda/intercept/arguments.h"

namespace warpstop::intercept {
namespace {

// The ids of calls that are newer than CUDA 13.0, whose headers must do for a build. They are those of CUPTI 13.5.
constexpr CUpti_CallbackId kBeginCaptureToCig = 783, kBeginCaptureToCigPerThread = 814;
constexpr CUpti_CallbackId kEndCaptureToCig = 815, kEndCaptureToCigPerThread = 816;
constexpr CUpti_CallbackId kBeginRecapture = 846, kBeginRecapturePerThread = 847;

// The first parameter of all of these is the stream.
constexpr auto kCaptureBeginnings = std::to_array<CUpti_CallbackId>(
    {CALL(cuStreamBeginCapture), CALL(cuStreamBeginCapture_ptsz), CALL(cuStreamBeginCapture_v2),
     CALL(cuStreamBeginCapture_v2_ptsz), CALL(cuStreamBeginCaptureToGraph), CALL(cuStreamBeginCaptureToGraph_ptsz),
     kBeginRecapture, kBeginRecapturePerThread, kBeginCaptureToCig, kBeginCaptureToCigPerThread});
constexpr auto kCaptureEnds = std::to_array<CUpti_CallbackId>(
    {CALL(cuStreamEndCapture), CALL(cuStreamEndCapture_ptsz), kEndCaptureToCig, kEndCaptureToCigPerThread});

/// CUPTI 13.0 has another call under one of the ids.
bool begins_capture(CUpti_CallbackId call, const CUpti_CallbackData& data) {
  return is_among(call, kCaptureBeginnings) && std::string_view(data.functionName).starts_with("cuStreamBegin");
}

/// A capture that went wrong ends all the same.
bool ends_capture(CUpti_CallbackId call, CUresult result) {
  return is_among(call, kCaptureEnds) && (result == CUDA_SUCCESS || result == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED ||
                                          result == CUDA_ERROR_STREAM_CAPTURE_UNJOINED);
}

CUstream captured_stream(const CUpti_CallbackData& data) {
  return meant_stream(arguments<cuStreamBeginCapture_params>(data).hStream, data);
}

}  // namespace

bool is_being_captured(CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  if (!is_legacy_stream(stream)) CU_TRY(cuStreamIsCapturing, stream, &status);
  return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

std::span<const CUpti_CallbackId> Captures::calls() {
  static const auto& all = *new auto(joined({kCaptureBeginnings, kCaptureEnds}));
  return all;
}

std::multiset<CUstream>& Captures::streams_of(CUpti_CallbackId call) {
  constexpr std::array kForGraphics{kBeginCaptureToCig, kBeginCaptureToCigPerThread, kEndCaptureToCig,
                                    kEndCaptureToCigPerThread};
  return is_among(call, kForGraphics) ? for_graphics_ : for_graphs_;
}

void Captures::note_entry(CUpti_CallbackId call, const CUpti_CallbackData& data) {
  if (!begins_capture(call, data)) return;
  const std::lock_guard lock(mutex_);
  streams_of(call).insert(captured_stream(data));
  any_ = true;
}

// The end of a capture that began in a call which this CUPTI does not report changes nothing.
void Captures::note_exit(CUpti_CallbackId call, const CUpti_CallbackData& data) {
  const bool failed_to_begin = result_of(data) != CUDA_SUCCESS && begins_capture(call, data);
  if (!failed_to_begin && !ends_capture(call, result_of(data))) return;
  const std::lock_guard lock(mutex_);
  streams_of(call).extract(captured_stream(data));
  any_ = !for_graphs_.empty() || !for_graphics_.empty();
}

bool Captures::is_for_graphics(CUstream stream) {
  if (!any_) return false;
  const std::lock_guard lock(mutex_);
  return for_graphics_.contains(stream);
}

}  // namespace warpstop::intercept
