#include "instrumentation/intercept/intercept.h"

#include <array>

#include "instrumentation/intercept/allocations.h"
#include "instrumentation/intercept/arguments.h"
#include "instrumentation/intercept/launch_watch.h"
#include "instrumentation/intercept/subscription.h"
#include "instrumentation/intercept/takeover.h"
#include "support/error.h"

namespace warpstop::intercept {
namespace {

constexpr auto kLoadingCalls = std::to_array<CUpti_CallbackId>(
    {CALL(cuModuleLoad), CALL(cuModuleLoadData), CALL(cuModuleLoadDataEx), CALL(cuModuleLoadFatBinary),
     CALL(cuLibraryGetModule), CALL(cuKernelGetFunction), CALL(cuLibraryLoadData), CALL(cuLibraryLoadFromFile)});

constexpr auto kGraphLaunches = std::to_array<CUpti_CallbackId>({CALL(cuGraphLaunch), CALL(cuGraphLaunch_ptsz)});

thread_local bool in_driver_callback = false;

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

class Interceptor {
 public:
  explicit Interceptor(Listener& listener) : listener_(listener), takeover_(listener, modules_, graphs_) {}

  Allocations allocations;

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
    takeover_.gate.pass(call, data);
    if (const std::optional<LaunchCall> launch = LaunchCall::of(call, data)) {
      watch_launch_begin(data, *launch, graphs_.capturing());
      if (listener_.armed()) takeover_.on_launch(call, data, *launch);
    } else if (is_among(call, kGraphLaunches)) {
      watch_graph_launch();
      if (listener_.armed()) takeover_.on_graph_launch(call, data);
    } else if (is_among(call, kLoadingCalls)) {
      Modules::begin_loading();
    } else {
      allocations.note_release(call, data);
      graphs_.note_entry(call, data);
    }
  }

  void on_exit(CUpti_CallbackId call, const CUpti_CallbackData& data) {
    takeover_.claims.release();
    watch_result(call, result_of(data));
    if (is_among(call, LaunchCall::calls())) return watch_launch_end(result_of(data));
    Gate::correct_result(data);
    graphs_.note_exit(call, data, result_of(data));
    if (result_of(data) != CUDA_SUCCESS) return;
    allocations.note_allocation(call, data);
    if (Modules::has_loaded() && is_among(call, kLoadingCalls)) modules_.end_loading(loaded_by(call, data));
  }

 private:
  void forget(CUcontext context) {
    for (const uint32_t id : modules_.remove(context, std::nullopt)) listener_.module_unloaded(id);
    allocations.forget(context);
    listener_.context_destroyed(context);
    takeover_.stand_ins.forget(context);
  }

  Listener& listener_;
  Modules modules_;
  Graphs graphs_;
  Takeover takeover_;
};

// Never destroyed: the driver calls back until the process is gone.
Interceptor* interceptor = nullptr;

void on_driver_call(CUpti_CallbackId call, const CUpti_CallbackData& data) {
  StandIns::serve_self_test(call, data);
  if (driver::OwnCalls::in_progress()) return;
  if (data.callbackSite == CUPTI_API_ENTER) return interceptor->on_entry(call, data);
  interceptor->on_exit(call, data);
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
  std::vector<CUpti_CallbackId> calls{CALL(cuStreamQuery)};  // for the self-test
  for (const Calls more : {Calls(kLoadingCalls), Calls(kGraphLaunches), LaunchCall::calls(), Allocations::calls(),
                           Graphs::calls(), waiting_calls()})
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
