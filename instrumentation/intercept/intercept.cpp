#include "instrumentation/intercept/intercept.h"

#include <algorithm>
#include <array>
#include <future>

#include "instrumentation/driver/own_kernels.h"
#include "instrumentation/intercept/allocations.h"
#include "instrumentation/intercept/arguments.h"
#include "instrumentation/intercept/launch_call.h"
#include "instrumentation/intercept/stream_claims.h"
#include "instrumentation/intercept/subscription.h"
#include "support/error.h"

namespace warpstop::intercept {
namespace {

constexpr auto kLoadingCalls = std::to_array<CUpti_CallbackId>(
    {CALL(cuModuleLoad), CALL(cuModuleLoadData), CALL(cuModuleLoadDataEx), CALL(cuModuleLoadFatBinary),
     CALL(cuLibraryGetModule), CALL(cuKernelGetFunction), CALL(cuLibraryLoadData), CALL(cuLibraryLoadFromFile)});

thread_local bool in_driver_callback = false;
/// Set on the thread of the self-test, whose launches are all replaced.
thread_local CUfunction self_test_stand_in = nullptr;

/// The module that one of kLoadingCalls has just given its caller.
CUmodule loaded_by(CUpti_CallbackId call, const CUpti_CallbackData& data) {
  CUmodule module = nullptr;
  if (call == CALL(cuKernelGetFunction)) {
    CU(cuFuncGetModule, &module, *arguments<cuKernelGetFunction_params>(data).pFunc);
  } else if (call == CALL(cuLibraryLoadData) || call == CALL(cuLibraryLoadFromFile)) {
    CU(cuLibraryGetModule, &module, *arguments<cuLibraryLoadData_params>(data).library);
  } else {
    module = *arguments<cuModuleLoad_params>(data).module;  // the first parameter of all the rest
  }
  return module;
}

/// CUPTI does not promise that the driver uses arguments changed in a callback. If it did not, kernels would run twice.
/// Call this on a thread that is in no callback.
bool replacing_launches_works(CUcontext context, const driver::Helpers& helpers) {
  const driver::OwnCalls own(context);
  self_test_stand_in = helpers.nothing;
  CUstream stream = nullptr;
  CUdeviceptr flag = 0;
  unsigned marked = 1;
  CU(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
  CU(cuMemAlloc, &flag, sizeof marked);
  CU(cuMemsetD8Async, flag, 0, sizeof marked, stream);
  void* parameter = &flag;
  const CUlaunchConfig config{1, 1, 1, 1, 1, 1, 0, stream};
  CU(cuLaunchKernel, helpers.mark, 1, 1, 1, 1, 1, 1, 0, stream, &parameter, nullptr);
  CU(cuLaunchKernelEx, &config, helpers.mark, &parameter, nullptr);
  CU(cuMemcpyDtoHAsync, &marked, flag, sizeof marked, stream);
  CU(cuStreamSynchronize, stream);
  CU(cuMemFree, flag);
  CU(cuStreamDestroy, stream);
  return marked == 0;
}

/// An event, unlike synchronizing the stream, also waits for what the stream is implicitly ordered after.
void wait_for_turn(CUstream stream) {
  CUevent event = nullptr;
  CU(cuEventCreate, &event, CU_EVENT_DISABLE_TIMING);
  CUresult result = CU_TRY(cuEventRecord, event, stream);
  if (result == CUDA_SUCCESS) result = CU_TRY(cuEventSynchronize, event);
  CU_TRY(cuEventDestroy, event);
  driver::check(result, "earlier work in its stream failed");
}

class Interceptor {
 public:
  explicit Interceptor(Listener& listener) : listener_(listener) {}

  Allocations allocations;
  StreamClaims claims;

  void on_resource(CUpti_CallbackId event, const CUpti_ResourceData& data) {
    if (event == CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING) return forget(data.context);
    const auto& module = *static_cast<const CUpti_ModuleResourceData*>(data.resourceDescriptor);
    if (event == CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING) {
      for (const uint32_t id : modules_.remove(data.context, module.moduleId)) listener_.module_unloaded(id);
    } else if (!driver::OwnCalls::in_progress()) {
      const ByteView image = std::as_bytes(std::span(module.pCubin, module.cubinSize));
      listener_.module_loaded(modules_.add(data.context, module.moduleId, image));
    }
  }

  void on_entry(CUpti_CallbackId call, const CUpti_CallbackData& data) {
    if (const std::optional<LaunchCall> launch = LaunchCall::of(call, data)) {
      if (listener_.armed()) on_launch(*launch, data.context);
    } else if (std::ranges::find(kLoadingCalls, call) != kLoadingCalls.end()) {
      Modules::begin_loading();
    } else {
      allocations.note_release(call, data);
    }
  }

  void on_success(CUpti_CallbackId call, const CUpti_CallbackData& data) {
    allocations.note_allocation(call, data);
    if (Modules::has_loaded() && std::ranges::find(kLoadingCalls, call) != kLoadingCalls.end()) {
      modules_.end_loading(loaded_by(call, data));
    }
  }

 private:
  void forget(CUcontext context) {
    for (const uint32_t id : modules_.remove(context, std::nullopt)) listener_.module_unloaded(id);
    allocations.forget(context);
    listener_.context_destroyed(context);
    const std::lock_guard lock(mutex_);
    stand_ins_.erase(context);
  }

  void on_launch(const LaunchCall& call, CUcontext context) {
    const std::shared_ptr<const Function> function = modules_.identify(context, call.kernel.function);
    const bool wanted = function && (!function->image || listener_.wants(function->image->id, function->name));
    claims.claim(context, call.stream, wanted);
    if (!wanted) return;
    try {
      if (!function->image) throw Refusal("several loaded modules could be its own, so its code is not known");
      CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
      CU(cuStreamIsCapturing, call.stream, &capture);
      if (capture != CU_STREAM_CAPTURE_STATUS_NONE) throw Refusal("it is being captured into a CUDA graph");
      const std::optional<LaunchShape> shape = accepted_shape(function->handle, call.kernel.shape);
      if (!shape) return;
      Launch launch{context, function->module, function->image->cubin(), function->name, *shape};
      const cubin::Kernel kernel = launch.cubin->kernel(launch.kernel);
      launch.parameters = call.kernel.parameters(kernel.parameters);
      launch.parameters.resize(kernel.parameter_size);
      CUfunction nothing = take_turn(call, context);
      if (listener_.run(launch)) call.replace_with(nothing);
    } catch (const std::exception& error) {
      listener_.refused(function->name, error.what());
    }
  }

  /// Returns the kernel that will take the launch's place.
  CUfunction take_turn(const LaunchCall& call, CUcontext context) {
    const driver::OwnCalls own(context);
    CUcontext of_stream = nullptr;
    CU(cuStreamGetCtx, call.stream, &of_stream);
    if (of_stream != context) throw Refusal("its stream belongs to a context that is not the current one");
    wait_for_turn(call.stream);
    return stand_in(context);
  }

  CUfunction stand_in(CUcontext context) {
    {
      const std::lock_guard lock(mutex_);
      if (const auto known = stand_ins_.find(context); known != stand_ins_.end()) return known->second;
    }
    const driver::Helpers helpers = driver::Helpers::load();
    static const bool works = std::async(std::launch::async, replacing_launches_works, context, helpers).get();
    if (!works) throw Refusal("this CUPTI does not let a launch be replaced");
    const std::lock_guard lock(mutex_);
    return stand_ins_[context] = helpers.nothing;
  }

  Listener& listener_;
  Modules modules_;
  std::mutex mutex_;
  std::map<CUcontext, CUfunction> stand_ins_;
};

// Never destroyed: the driver calls back until the process is gone.
Interceptor* interceptor = nullptr;

void on_driver_call(CUpti_CallbackId call, const CUpti_CallbackData& data) {
  const bool entering = data.callbackSite == CUPTI_API_ENTER;
  if (self_test_stand_in != nullptr && entering) {
    if (const std::optional<LaunchCall> launch = LaunchCall::of(call, data)) launch->replace_with(self_test_stand_in);
  }
  if (driver::OwnCalls::in_progress()) return;
  if (entering) return interceptor->on_entry(call, data);
  interceptor->claims.release();
  if (*static_cast<const CUresult*>(data.functionReturnValue) == CUDA_SUCCESS) interceptor->on_success(call, data);
}

void CUPTIAPI on_callback(void* /*user*/, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void* data) {
  const bool nested = in_driver_callback;
  try {
    if (domain == CUPTI_CB_DOMAIN_RESOURCE) {
      interceptor->on_resource(id, *static_cast<const CUpti_ResourceData*>(data));
    } else if (!nested) {
      in_driver_callback = true;
      on_driver_call(id, *static_cast<const CUpti_CallbackData*>(data));
    }
  } catch (const std::exception&) {
    // The driver turned down a question about the call. It goes on untouched, and will report the same error itself.
  }
  in_driver_callback = nested;
}

}  // namespace

void start(Listener& listener) {
  ensure(interceptor == nullptr, "interception is started twice");
  interceptor = new Interceptor(listener);
  std::vector<CUpti_CallbackId> calls(kLoadingCalls.begin(), kLoadingCalls.end());
  for (const auto more : {LaunchCall::calls(), Allocations::calls()})
    calls.insert(calls.end(), more.begin(), more.end());
  subscribe(
      on_callback, calls,
      std::to_array<CUpti_CallbackId>({CUPTI_CBID_RESOURCE_MODULE_LOADED, CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING,
                                       CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING}));
}

std::vector<std::pair<uint64_t, uint64_t>> allocations(CUcontext context) {
  return interceptor->allocations.made_in(context);
}

}  // namespace warpstop::intercept
