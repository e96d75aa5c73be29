#include "runtime/debugger/program_port.h"

#include <algorithm>
#include <future>

#include "runtime/debugger/history/saved_stop.h"
#include "runtime/debugger/history/timeline.h"
#include "runtime/debugger/requests/events.h"
#include "support/exceptions.h"

namespace warpstop::debugger {
namespace {

using device::Disposition;

std::shared_ptr<Module> add_module(Session& session, ModuleId id, CubinSource cubin) {
  auto module = session.modules.loaded[id] = std::make_shared<Module>(id, std::move(cubin), session.modules.sources);
  session.breakpoints.bind_in(*module);
  return module;
}

/// The launch's module if the present handler is to have it, and else null.
std::shared_ptr<Module> admit(Session& session, const LaunchRequest& request, ModuleId& next_own_module) {
  try {
    const std::shared_ptr<const cubin::Cubin> cubin = request.launch.module->cubin();
    std::shared_ptr<Module> module = session.modules.find(*cubin);
    if (!module) module = add_module(session, next_own_module++, [kept = cubin] { return kept; });
    // Breakpoints and settings may have changed while it waited.
    const Disposition wanted = session.handler()->classify(*module, request.launch.kernel);
    return (request.always || wanted != Disposition::kUntouched) && wanted <= request.prepared_for ? module : nullptr;
  } catch (const std::exception& failure) {
    session.reporter.refuse(request.launch.kernel, message_of(failure));
    return nullptr;
  }
}

void give_memory_back(Session& session, const std::shared_ptr<device::Device>& device) {
  session.queue.suspend(*device);
  for (LaunchControl* each : session.stops.launches()) {
    const bool has_history = each->target.launch().device == device && each->target.timeline().used() > 0;
    if (has_history) each->target.timeline().forget("the program needed the GPU memory that it took");
  }
  session.cache.give_back(device);
}

}  // namespace

ProgramPort::ProgramPort(Session& session) : session_(session) {
  session.reporter.interest_changed = [this] {
    const std::lock_guard lock(mutex_);
    decisions_.clear();
    armed_ = session_.handler()->armed();
  };
}

void ProgramPort::module_loaded(ModuleId module, CubinSource cubin) {
  session_.scheduler.post([this, module, cubin = std::move(cubin)] { add_module(session_, module, cubin); });
}

void ProgramPort::module_unloaded(ModuleId module) {
  session_.scheduler.post([this, module] {
    session_.modules.loaded.erase(module);
    const auto needs_its_sites = [&](LaunchControl* each) { return each->target.module().id() == module; };
    if (std::ranges::none_of(session_.stops.launches(), needs_its_sites)) session_.breakpoints.unbind_in(module);
  });
}

LaunchTally& ProgramPort::launches() { return session_.launches; }

Disposition ProgramPort::classify(ModuleId module, std::string_view kernel) {
  {
    const std::lock_guard lock(mutex_);
    const auto& known = decisions_[module];
    if (const auto decision = known.find(kernel); decision != known.end()) return decision->second;
  }
  Disposition decision = Disposition::kUntouched;
  session_.scheduler.call([&] {
    if (const auto found = session_.modules.loaded.find(module); found != session_.modules.loaded.end()) {
      const Disposition wanted = session_.handler()->classify(*found->second, kernel);
      if (wanted != Disposition::kUntouched) found->second->cubin();  // by which run() knows the launch's module
      decision = wanted;
    }
    const std::lock_guard lock(mutex_);
    decisions_[module].emplace(kernel, decision);
  });
  return decision;
}

bool ProgramPort::run(const LaunchRequest& request) {
  bool ran = true;  // should even the report of a failure fail, running the kernel twice would be the greater harm
  session_.scheduler.call([&] {
    if (request.saved) {
      session_.modules.sources->stored = request.saved->source;
      session_.modules.sources->stored_changed = request.saved->changed_sources;
    }
    session_.queue.in_turn(request, [&](QueuedLaunch& queued) {
      const std::shared_ptr<Module> module = admit(session_, request, next_own_module_);
      ran = module && session_.handler()->run(queued, module);
    });
    if (!armed_) session_.cache.forget(request.launch.device);
  });
  return ran;
}

bool ProgramPort::answers_within(std::chrono::milliseconds time) {
  const auto answer = std::make_shared<std::promise<void>>();
  const std::future<void> answered = answer->get_future();
  session_.scheduler.post([answer] { answer->set_value(); });
  return answered.wait_for(time) == std::future_status::ready;
}

void ProgramPort::with_memory_given_back(std::span<const std::shared_ptr<device::Device>> devices,
                                         const std::function<void()>& action) {
  if (devices.empty()) return action();
  session_.scheduler.call([&] { give_memory_back(session_, devices.front()); });
  const OnLeaving resume([this] { session_.scheduler.post([this] { session_.queue.resume(); }); });
  with_memory_given_back(devices.subspan(1), action);
}

void ProgramPort::notice(api::Notice notice) {
  session_.scheduler.post([this, notice = std::move(notice)] { session_.reporter.publish(notice); });
}

void ProgramPort::refuse(std::string kernel, std::string reason) {
  session_.scheduler.post(
      [this, kernel = std::move(kernel), reason = std::move(reason)] { session_.reporter.refuse(kernel, reason); });
}

void ProgramPort::report_fault(const device::Fault& fault) {
  std::string report = launches().latest.fault_report(fault.what());
  if (report.empty()) return;
  session_.scheduler.post([this, kind = fault.kind, report = std::move(report)] {
    const std::string advice = fault_advice(kind, session_.breakpoints.all());
    session_.reporter.publish(
        api::Notice{.message = advice.empty() ? report : report + '\n' + advice, .faulted = true});
  });
}

void ProgramPort::program_exited(std::optional<int> status) {
  session_.scheduler.call([&session = session_, status] {
    session.reporter.publish(exited_event(session, status));
    session.reporter.start_again();
    session.queue.accept_new_launches();
    for (auto& [number, breakpoint] : session.breakpoints.all()) {
      if (breakpoint.catchpoint) breakpoint.catchpoint->watched.reset();
    }
    session.stops.set_interrupt(false);
    session.exit_status = status;
    session.program_exited = true;
    ++session.waits_ended;
    session.scheduler.wait_until([&] { return session.waiting == 0 || !session.program_exited; });
  });
}

}  // namespace warpstop::debugger
