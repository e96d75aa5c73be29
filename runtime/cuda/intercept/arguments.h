#pragma once

#include <cupti.h>

#include <algorithm>
#include <initializer_list>
#include <span>
#include <string_view>
#include <vector>

/// CUPTI's id for a driver function.
#define CALL(function) CUPTI_DRIVER_TRACE_CBID_##function

namespace warpstop::intercept {

/// The arguments of the driver call that a callback is about. What is written to them on entry, the driver uses.
template <typename Parameters>
Parameters& arguments(const CUpti_CallbackData& data) {
  return *static_cast<Parameters*>(const_cast<void*>(data.functionParams));
}

/// The result of a call that is ending.
inline CUresult& result_of(const CUpti_CallbackData& data) { return *static_cast<CUresult*>(data.functionReturnValue); }

/// In the calls of a program that was built with per-thread default streams, a null stream is the thread's own.
inline CUstream meant_stream(CUstream given, const CUpti_CallbackData& data) {
  const std::string_view name = data.functionName;
  return given == nullptr && (name.ends_with("_ptsz") || name.ends_with("_ptds")) ? CU_STREAM_PER_THREAD : given;
}

inline bool is_legacy_stream(CUstream stream) { return stream == nullptr || stream == CU_STREAM_LEGACY; }
inline bool is_default_stream(CUstream stream) { return is_legacy_stream(stream) || stream == CU_STREAM_PER_THREAD; }

using Calls = std::span<const CUpti_CallbackId>;

inline bool is_among(CUpti_CallbackId call, Calls calls) { return std::ranges::find(calls, call) != calls.end(); }

inline std::vector<CUpti_CallbackId> joined(std::initializer_list<Calls> lists) {
  std::vector<CUpti_CallbackId> all;
  for (const Calls list : lists) all.insert(all.end(), list.begin(), list.end());
  return all;
}

}  // namespace warpstop::intercept
