#include "runtime/debugger/program_port.h"

#include <algorithm>
#include <future>

#include "runtime/debugger/describe.h"
#include "runtime/debugger/history/saved_stop.h"
#include "runtime/debugger/history/timeline.h"
#include "runtime/debugger/launches/arming.h"
#include "runtime/debugger/launches/debugging.h"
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

std::shared_ptr<Module> module_of(Session& session, const device::Launch& launch, ModuleId& next_own_module) {
  const std::shared_ptr<const cubin::Cubin> cubin = launch.module->cubin();
  const std::shared_ptr<Module> known = session.modules.find(*cubin);
  return known ? known : add_module(session, next_own_module++, [kept = cubin] { return kept; });
}

/// The launch's module if the present handler is to have it, and else null.
std::shared_ptr<Module> admit(Session& session, const LaunchRequest& request, ModuleId& next_own_module) {
  try {
    std::shared_ptr<Module> module = module_of(session, request.launch, next_own_module);
    // Breakpoints and settings may have changed while it waited.
    const Disposition wanted = session.handler()->classify(*module, request.launch.kernel);
    return (request.always || wanted != Disposition::kUntouched) && wanted <= request.prepared_for ? module : nullptr;
  } catch (const std::exception& failure) {
    session.reporter.refuse(request.launch.kernel, message_of(failure));
    return nullptr;
  }
}

bool catches_unwritten(const Breakpoints& breakpoints) {
  return std::ranges::any_of(breakpoints, [](const auto& entry) {
    const Breakpoint& each = entry.second;
    return each.enabled && each.catchpoint && each.catchpoint->kind == api::CatchKind::kUnwritten;
  });
}

void forget_device(Session& session, const std::shared_ptr<device::Device>& device) {
  session.catch_state.races.forget(device);
  session.catch_state.written.forget(device);
  session.cache.forget(device);
}

void give_memory_back(Session& session, const std::shared_ptr<device::Device>& device) {
  session.queue.suspend(*device);
  for (LaunchControl* each : session.stops.launches()) {
    const bool has_history = each->target.launch().device == device && each->target.timeline().used() > 0;
    if (has_history) each->target.timeline().forget("the program needed the GPU memory that it took");
  }
  session.catch_state.races.forget(device);
  session.catch_state.written.forget(device);
  session.cache.give_back(device);
}

}  // namespace

ProgramPort::ProgramPort(Session& session) : session_(session) {
  session.reporter.reach_changed = [this] {
    const std::lock_guard lock(mutex_);
    decisions_.clear();
  };
  session.reporter.interest_changed = [this] {
    session_.reporter.reach_changed();
    write_log().set_following(!session_.check && catches_unwritten(session_.breakpoints.all()));
    armed_ = session_.handler()->armed();
    interrupt_pending_ = session_.stops.interrupt_pending();
    ++epoch_;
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

device::WriteLog& ProgramPort::write_log() { return session_.catch_state.written.log; }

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
    if (!request.cubin_folder.empty()) session_.modules.sources->cubin_folder = request.cubin_folder;
    if (request.saved) {
      session_.modules.sources->stored = request.saved->source;
      session_.modules.sources->stored_changed = request.saved->changed_sources;
    }
    session_.queue.in_turn(request, [&](QueuedLaunch& queued) {
      const std::shared_ptr<Module> module = admit(session_, request, next_own_module_);
      ran = module && session_.handler()->run(queued, module);
    });
    if (!armed_) forget_device(session_, request.launch.device);
  });
  return ran;
}

/// Loading code and freeing memory wait for the kernel that is running, which only the control thread can stop.
void ProgramPort::while_suspended(const device::Device& device, const std::function<void()>& action) {
  session_.scheduler.call([&] {
    const OnLeaving resume([this] { session_.queue.resume(); });
    session_.queue.suspend(device);
    action();
  });
}

std::shared_ptr<const ArmedLaunch> ProgramPort::arm(ModuleId module, const device::Launch& launch,
                                                    const std::function<void(const std::function<void()>&)>& in_view) {
  const auto armed = std::make_shared<ArmedLaunch>();
  armed->way = ArmedLaunch::Way::kSynchronous;
  while_suspended(*launch.device, [&] {
    if (!session_.check) in_view([&] { *armed = debugger::arm(session_, launch, session_.modules.loaded.at(module)); });
    armed->epoch = epoch_;
  });
  return armed;
}

void ProgramPort::take_over(LaunchRequest request, std::function<void()> done) {
  session_.scheduler.post([this, request = std::move(request), done = std::move(done)] {
    const OnLeaving release(done);
    const auto known = session_.modules.loaded.find(request.held->armed->module);
    const std::shared_ptr<Module> module =
        known != session_.modules.loaded.end() ? known->second : module_of(session_, request.launch, next_own_module_);
    session_.queue.in_turn(request, [&](QueuedLaunch& queued) { session_.debugging->run(queued, module); });
  });
}

void ProgramPort::launches_ended(std::span<StreamLaunch> launches) {
  session_.scheduler.call([&] {
    for (StreamLaunch& launch : launches) {
      if (launch.armed->interest == Interest::kNone) continue;
      const double milliseconds = std::chrono::duration<double, std::milli>(launch.ran_for).count();
      session_.launches.latest.ended(launch.armed->name.symbol, /*faulted=*/false);
      session_.reporter.publish(api::LaunchEnded{{0, milliseconds}, kernel_of(launch, session_.number_of(launch))});
    }
  });
}

void ProgramPort::report_if_missed(std::vector<std::shared_ptr<const ArmedLaunch>> queued) {
  session_.scheduler.call([&] {
    for (const auto& armed : queued) {
      const auto module = session_.modules.loaded.find(armed->module);
      if (armed->interest == Interest::kBreakpoints || module == session_.modules.loaded.end()) continue;
      if (!session_.breakpoints.reaches(*module->second, armed->name.symbol)) continue;
      session_.reporter.refuse(armed->name.symbol, "a launch of it was already queued when the breakpoint was set");
    }
  });
}

void ProgramPort::report_stuck(std::string kernel) {
  session_.scheduler.post([this, kernel = std::move(kernel)] { debugger::report_stuck(session_, kernel); });
}

void ProgramPort::list_stream_launches_with(std::function<void(const VisitStreamLaunch&)> source) {
  session_.scheduler.post([this, source = std::move(source)] { session_.for_each_in_stream = source; });
}

void ProgramPort::forget(const std::shared_ptr<device::Device>& device, const std::function<void()>& then) {
  while_suspended(*device, [&] {
    forget_device(session_, device);
    then();
  });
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
  std::optional<api::Notice> report = launches().latest.fault_report(fault.what());
  if (!report) return;
  session_.scheduler.post([this, kind = fault.kind, report = std::move(*report)]() mutable {
    const std::string advice = fault_advice(kind, session_.breakpoints.all());
    if (!advice.empty()) report.message += '\n' + advice;
    session_.reporter.publish(report);
  });
}

void ProgramPort::program_exited(std::optional<int> status) {
  session_.scheduler.call([&session = session_, status] {
    session.printing.flush_all();
    session.printing.close_files();
    session.reporter.publish(exited_event(session, status));
    session.reporter.start_again();
    session.queue.accept_new_launches();
    for (auto& [number, breakpoint] : session.breakpoints.all()) {
      if (breakpoint.catchpoint) breakpoint.catchpoint->watched.reset();
    }
    session.stops.set_interrupt(false);
    session.exit_status = status;
    session.answer(api::NoteExit{status});
    session.program_exited = true;
    ++session.waits_ended;
    session.scheduler.wait_until([&] { return session.waiting == 0 || !session.program_exited; });
  });
}

}  // namespace warpstop::debugger
