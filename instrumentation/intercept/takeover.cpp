#include "instrumentation/intercept/takeover.h"

#include <algorithm>
#include <utility>

#include "instrumentation/driver/launching.h"
#include "instrumentation/intercept/arguments.h"
#include "instrumentation/intercept/patience.h"
#include "support/error.h"

namespace warpstop::intercept {
namespace {

using driver::OwnCalls;

constexpr std::chrono::milliseconds kLongestHeldThread{200};

constexpr const char* kHeldForEvent =
    "is still running. Its launch records an event, so the thread that made it is held until it ends. If it waits for "
    "that thread, it never will.";
constexpr const char* kWaitsForOthers =
    "is held up until the program's other kernels end, even those of other streams: the driver loads no code before. "
    "If one of them waits for this kernel or for its host thread, it never will. Run again with that one in "
    "\"set kernels\", so that they take turns.";

/// Its launch is not run now but recorded, or else the driver is about to reject it.
bool is_captured(CUstream stream) {
  CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
  return CU_TRY(cuStreamIsCapturing, stream, &capture) != CUDA_SUCCESS || capture != CU_STREAM_CAPTURE_STATUS_NONE;
}

/// An event, unlike synchronizing the stream, also waits for what the stream is implicitly ordered after.
std::shared_ptr<CUevent_st> mark_turn(CUcontext context, CUstream stream) {
  CUcontext of_stream = nullptr;
  CU(cuStreamGetCtx, stream, &of_stream);
  if (of_stream != context) throw Refusal("its stream belongs to a context that is not the current one");
  CUevent made = nullptr;
  CU(cuEventCreate, &made, CU_EVENT_DISABLE_TIMING);
  std::shared_ptr<CUevent_st> event(made, [](CUevent each) { CU_TRY(cuEventDestroy, each); });
  CU(cuEventRecord, made, stream);
  return event;
}

/// With no parameters yet. None if the driver would reject it.
std::optional<Launch> launch_of(const Function& function, const LaunchShape& given, CUcontext context) {
  if (!function.image) throw Refusal("several loaded modules could be its own, so its code is not known");
  check_shape_is_literal(function.image->cubin()->kernel(function.name), given);
  const std::optional<LaunchShape> shape = accepted_shape(function.handle, given);
  if (!shape) return std::nullopt;
  return Launch{context, function.module, function.image->cubin(), function.name, *shape};
}

}  // namespace

/// A launch, or a graph, on its way through a thread of its own.
struct Takeover::Job {
  Gate::Hold hold;
  std::shared_ptr<CUevent_st> turn;  ///< the end of the earlier work of its stream
  bool may_outlast_call = false;     ///< not if it records an event, since the gate lets the program wait for those
  /// True if the launch has run. It calls its argument once that is sure. It may throw only before anything has run.
  std::function<bool(std::function<void()> on_start)> run;

  std::mutex mutex;
  std::condition_variable changed;
  bool begun = false, started = false, ended = false, ran = false;
  std::exception_ptr failure;
  std::optional<Gate::Ticket> ticket;
};

bool Takeover::wants(const std::shared_ptr<const Function>& function) {
  return function && (!function->image || listener_.wants(function->image->id, function->name));
}

/// The gate may have closed while this thread waited for the stream.
void Takeover::claim(CUpti_CallbackId call, const CUpti_CallbackData& data, CUstream stream, bool exclusive) {
  claims.claim(data.context, stream, exclusive);
  while (!gate.is_open_for(call, data)) {
    claims.release();
    gate.pass(call, data);
    claims.claim(data.context, stream, exclusive);
  }
}

void Takeover::on_launch(CUpti_CallbackId call, const CUpti_CallbackData& data, const LaunchCall& given) {
  CUcontext context = data.context;
  const std::shared_ptr<const Function> function = modules_.identify(context, given.kernel.function);
  const bool wanted = wants(function) && !is_captured(given.stream);
  claim(call, data, given.stream, wanted);
  if (!wanted) return;
  try {
    std::optional<Launch> launch = launch_of(*function, given.kernel.shape, context);
    if (!launch) return;
    const cubin::Kernel kernel = launch->cubin->kernel(launch->kernel);
    launch->parameters = given.kernel.parameters(kernel.parameters);
    launch->parameters.resize(kernel.parameter_size);

    const OwnCalls own(context);
    const auto job = std::make_shared<Job>();
    job->hold = {function->name, StreamOfThread::of(context, given.stream)};
    job->turn = mark_turn(context, given.stream);
    job->may_outlast_call = !given.records_events();
    job->run = [this, launch](std::function<void()> on_start) { return listener_.run(*launch, std::move(on_start)); };
    if (perform(job)) given.replace_with(stand_ins.kernels(context).nothing);
  } catch (const std::exception& error) {
    listener_.refused(function->name, error.what());
  }
}

void Takeover::on_graph_launch(CUpti_CallbackId call, const CUpti_CallbackData& data) {
  auto& given = arguments<cuGraphLaunch_params>(data);
  CUcontext context = data.context;
  CUstream stream = meant_stream(given.hStream, data);
  const std::shared_ptr<const Graph> graph = graphs_.find(given.hGraph);
  if (!graph) return;
  std::vector<Node> nodes;
  std::vector<std::string> wanted;
  for (const Graph::Step* step : graph->steps()) {
    const auto* kernel = std::get_if<Graph::Kernel>(step);
    nodes.emplace_back(step, kernel != nullptr ? modules_.identify(context, kernel->function) : nullptr);
    if (wants(nodes.back().second)) wanted.push_back(nodes.back().second->name);
  }
  claim(call, data, stream, !wanted.empty());
  if (graph->hides_kernels() || graphs_.has_device_graphs()) {
    listener_.explain("", graph->hides_kernels() ? "Kernels inside a CUDA graph's conditional nodes run untouched."
                                                 : "CUDA graphs that are launched from the device run untouched.");
  }
  if (wanted.empty() || is_captured(stream)) return;
  try {
    check_graph(*graph, nodes, context);
    const OwnCalls own(context);
    // An upload waits for earlier launches of the same graph in other streams, as this launch must.
    CU(cuGraphUpload, given.hGraph, stream);
    const auto job = std::make_shared<Job>();
    job->hold = {wanted.front(), StreamOfThread::of(context, stream)};
    job->turn = mark_turn(context, stream);
    job->may_outlast_call = !graph->records_events();
    job->run = [this, graph, nodes, context](const std::function<void()>& on_start) {
      CUstream own_stream = nullptr;
      CU(cuStreamCreate, &own_stream, CU_STREAM_NON_BLOCKING);
      on_start();
      run_nodes(nodes, context, own_stream);
      CU_TRY(cuStreamDestroy, own_stream);
      return true;
    };
    CUgraphExec empty = stand_ins.graph(context);
    if (perform(job)) given.hGraph = empty;
  } catch (const std::exception& error) {
    for (const std::string& name : wanted) listener_.refused(name, error.what());
  }
}

/// Once its first node has run, a graph can no longer be left to the driver.
void Takeover::check_graph(const Graph& graph, std::span<const Node> nodes, CUcontext context) const {
  if (!graph.obstacle().empty()) throw Refusal("its CUDA graph {}", graph.obstacle());
  if (graphs_.has_device_graphs()) throw Refusal("the program has a CUDA graph that is launched from the device");
  for (const auto& [step, function] : nodes) {
    const auto* kernel = std::get_if<Graph::Kernel>(step);
    if (kernel == nullptr) continue;
    if (!function || (function->image && function->image->context != context)) {
      throw Refusal("its CUDA graph has kernels of another context");
    }
    if (!accepted_shape(function->handle, kernel->shape)) {
      throw Refusal("its CUDA graph has a kernel that could not be launched by itself");
    }
  }
}

void Takeover::run_nodes(std::span<const Node> nodes, CUcontext context, CUstream stream) {
  try {
    for (const auto& [step, function] : nodes) {
      const auto* kernel = std::get_if<Graph::Kernel>(step);
      // Asked again, since a stop in an earlier node may have changed the breakpoints.
      const bool wanted = wants(function);
      // A copy from pageable memory reads it at once.
      if (wanted || kernel == nullptr) CU(cuStreamSynchronize, stream);
      if (kernel == nullptr) {
        if (const auto& operation = std::get<Graph::Operation>(*step)) operation(stream);
      } else if (!wanted || !debug_node(*kernel, *function, context)) {
        driver::launch(function->handle, kernel->shape, stream, kernel->parameters);
      }
    }
    CU(cuStreamSynchronize, stream);
  } catch (const std::exception& error) {
    listener_.explain("", fmt::format("A CUDA graph could not be run to its end: {}", error.what()));
    CU_TRY(cuLaunchKernel, stand_ins.kernels(context).fail, 1, 1, 1, 1, 1, 1, 0, stream, nullptr, nullptr);
    CU_TRY(cuStreamSynchronize, stream);
  }
}

bool Takeover::debug_node(const Graph::Kernel& kernel, const Function& function, CUcontext context) {
  try {
    std::optional<Launch> launch = launch_of(function, kernel.shape, context);
    if (!launch) return false;
    launch->parameters = kernel.parameters;
    launch->parameters.resize(launch->cubin->kernel(launch->kernel).parameter_size);
    return listener_.run(*launch, nullptr);
  } catch (const std::exception& error) {
    listener_.refused(function.name, error.what());
    return false;
  }
}

/// On the program's thread. True if the launch has run, or is sure to.
bool Takeover::perform(const std::shared_ptr<Job>& job) {
  job->hold.whole_context = listener_.winds_back();
  job->may_outlast_call &= !job->hold.whole_context;
  listener_.in_background([this, job] { work(*job); });

  try {
    if (wait_or_let_go(job)) return true;
  } catch (const std::exception&) {
    // With no memory or thread to spare it can still wait. Giving up would have the driver run the kernel again.
  }
  std::unique_lock lock(job->mutex);
  job->changed.wait(lock, [&] { return job->ended; });
  if (job->failure) std::rethrow_exception(job->failure);
  return job->ran;
}

/// True if the job goes on behind the gate, and false if it has ended.
bool Takeover::wait_or_let_go(const std::shared_ptr<Job>& job) {
  Patience patience(listener_);
  bool needs_a_word = true;
  std::unique_lock lock(job->mutex);
  while (!job->changed.wait_for(lock, Patience::kTick, [&] { return job->ended; })) {
    const auto waited = patience.waited();
    if (job->started && job->may_outlast_call && waited > kLongestHeldThread) {
      listener_.in_background([this, job] { watch(*job); });
      job->ticket = gate.close(job->hold);
      return true;
    }
    // Verifying takes as long as it takes.
    if (waited < Patience::kLong || (job->begun && job->hold.whole_context)) continue;
    if (!std::exchange(needs_a_word, false)) continue;
    const char* explanation = job->started ? kHeldForEvent : kWaitsForOthers;
    lock.unlock();
    listener_.explain(job->hold.kernel, explanation);
    lock.lock();
  }
  return false;
}

void Takeover::work(Job& job) {
  const auto set = [&job](bool& flag) {
    const std::lock_guard lock(job.mutex);
    flag = true;
  };
  try {
    const OwnCalls own(job.hold.stream.context);
    driver::check(CU_TRY(cuEventSynchronize, std::exchange(job.turn, nullptr).get()),
                  "earlier work in its stream failed");
    stand_ins.kernels(job.hold.stream.context);
    if (job.hold.whole_context) {
      job.ticket = gate.close(job.hold);
      check_alone();
    }
    set(job.begun);
    job.ran = job.run([&] { set(job.started); });
  } catch (const std::exception&) {
    job.failure = std::current_exception();
  }
  const std::lock_guard lock(job.mutex);
  if (job.ticket) gate.open(*job.ticket);
  job.ended = true;
  job.changed.notify_all();
}

/// For as long as a job outlasts its call. Each resume may need new code.
void Takeover::watch(Job& job) {
  const auto has_ended = [&job] {
    std::unique_lock lock(job.mutex);
    return job.changed.wait_for(lock, 10 * Patience::kTick, [&] { return job.ended; });
  };
  while (!has_ended()) {
    if (listener_.stopped() || listener_.answers_within(Patience::kLong) || listener_.stopped()) continue;
    return listener_.explain(job.hold.kernel, kWaitsForOthers);
  }
}

/// With the gate closed, no capture can begin and no work can be added.
void Takeover::check_alone() {
  if (graphs_.capturing()) throw Refusal("another stream is being captured, and waiting for the GPU would break that");
  CU(cuCtxSynchronize);
}

}  // namespace warpstop::intercept
