#include "runtime/commands/service.h"

#include <atomic>
#include <future>
#include <map>
#include <mutex>

#include "runtime/commands/events.h"
#include "runtime/commands/fault_advice.h"
#include "runtime/commands/interpreter.h"
#include "runtime/control/saved_stop.h"
#include "runtime/symbols/sources.h"
#include "support/words.h"

namespace warpstop::commands {
namespace {

bool is_interrupt(std::string_view line) {
  try {
    return trim(line).starts_with("int") && command_table().find(line).command->name == "interrupt";
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

class Service::Parts {
 public:
  struct Client {
    std::function<void(const Event&)> on_event;
    Dialogue dialogue;
    bool connected = true;
  };

  explicit Parts(control::Host& host)
      : interpreter(scheduler, host, {[this](const Event& event) { publish(event); }, [this] { refresh(); }}),
        scheduler([this](std::string_view failure) { publish(notice_event(std::string(failure))); }) {}

  void publish(const Event& event) {
    stopped = interpreter.debugger().is_stopped();
    // On a copy, since a callback may disconnect a client.
    for (const auto& [id, client] : std::map(clients)) {
      if (client->connected) client->on_event(event);
    }
  }

  void refresh() {
    const std::lock_guard lock(answers_mutex);
    answers.clear();
    armed = interpreter.debugger().armed();
    const control::Settings& settings = interpreter.debugger().settings();
    exclusive = settings.verify || settings.examiner;
  }

  std::atomic<bool> armed = false, stopped = false, exclusive = false;
  std::atomic<ClientId> last_client = 0;
  std::mutex answers_mutex;
  std::map<control::ModuleId, std::map<std::string, bool, std::less<>>> answers;  ///< of wants()

  // For the control thread alone.
  std::map<ClientId, std::shared_ptr<Client>> clients;
  Interpreter interpreter;

  control::Scheduler scheduler;  // last, so that its tasks end before what they use is destroyed
};

Service::Service(control::Host& host) : parts_(std::make_unique<Parts>(host)) {}

Service::~Service() {
  parts_->scheduler.post([&parts = *parts_] { parts.interpreter.shut_down(); });
}

Service::ClientId Service::connect(std::function<void(const Event&)> on_event) {
  const ClientId id = ++parts_->last_client;
  parts_->scheduler.post(
      [&parts = *parts_, id, client = std::make_shared<Parts::Client>(Parts::Client{std::move(on_event)})] {
        parts.clients[id] = client;
        for (const Event& event : parts.interpreter.current_stop()) {
          if (client->connected) client->on_event(event);
        }
      });
  return id;
}

void Service::disconnect(ClientId client) {
  parts_->scheduler.call([&] {
    if (const auto gone = parts_->clients.extract(client)) gone.mapped()->connected = false;
  });
}

void Service::submit(ClientId id, std::string line, std::function<void(const Result&)> done, uint32_t least_number) {
  const bool interrupts = is_interrupt(line);
  if (interrupts) ++parts_->interpreter.session().interrupts_waiting;
  parts_->scheduler.post(
      [&parts = *parts_, id, line = std::move(line), done = std::move(done), interrupts, least_number] {
        if (interrupts) --parts.interpreter.session().interrupts_waiting;
        parts.interpreter.debugger().number_from(least_number);
        const auto found = parts.clients.find(id);
        if (found == parts.clients.end()) return;
        const std::shared_ptr<Parts::Client> client = found->second;
        parts.interpreter.execute(client->dialogue, line, [&](const Result& result) {
          if (client->connected) done(result);
        });
      });
}

void Service::announce_numbers() {
  parts_->scheduler.post([&parts = *parts_] { parts.interpreter.announce_numbers(); });
}

void Service::complete(std::string line, std::function<void(const std::vector<std::string>&)> done) {
  parts_->scheduler.post(
      [&parts = *parts_, line = std::move(line), done = std::move(done)] { done(parts.interpreter.complete(line)); });
}

bool Service::stopped() const { return parts_->stopped; }

void Service::verify_launches(preempt::VerifyRequest request) {
  parts_->exclusive = true;
  parts_->armed = true;  // a launch that comes before the task has run must not slip through
  parts_->scheduler.post([&parts = *parts_, request] {
    parts.interpreter.debugger().change_settings([&](control::Settings& settings) { settings.verify = request; });
  });
}

void Service::begin_at(control::SavedStop saved) {
  parts_->scheduler.post([&parts = *parts_, saved = std::make_shared<const control::SavedStop>(std::move(saved))] {
    auto& sources = parts.interpreter.debugger().sources();
    sources.stored = saved->source;
    sources.stored_changed = saved->changed_sources;
    parts.interpreter.debugger().begin_at(saved);
  });
}

void Service::module_loaded(control::ModuleId module, control::CubinSource cubin) {
  parts_->scheduler.post(
      [&parts = *parts_, module, cubin = std::move(cubin)] { parts.interpreter.debugger().add_module(module, cubin); });
}

void Service::module_unloaded(control::ModuleId module) {
  parts_->scheduler.post([&parts = *parts_, module] { parts.interpreter.debugger().remove_module(module); });
}

LaunchTally& Service::launches() { return parts_->interpreter.launches(); }

bool Service::armed() const { return parts_->armed; }

bool Service::wants(control::ModuleId module, std::string_view kernel) {
  {
    const std::lock_guard lock(parts_->answers_mutex);
    const auto& known = parts_->answers[module];
    if (const auto answer = known.find(kernel); answer != known.end()) return answer->second;
  }
  bool wanted = false;
  parts_->scheduler.call([&] {
    wanted = parts_->interpreter.debugger().wants(module, kernel);
    const std::lock_guard lock(parts_->answers_mutex);
    parts_->answers[module].emplace(kernel, wanted);
  });
  return wanted;
}

bool Service::debug(const device::Launch& launch, bool always, std::function<void()> on_start) {
  bool ran = true;  // should even the report of a failure fail, running the kernel twice would be the greater harm
  parts_->scheduler.call([&] { ran = parts_->interpreter.debugger().debug(launch, always, std::move(on_start)); });
  return ran;
}

bool Service::answers_within(std::chrono::milliseconds time) {
  const auto answer = std::make_shared<std::promise<void>>();
  const std::future<void> answered = answer->get_future();
  parts_->scheduler.post([answer] { answer->set_value(); });
  return answered.wait_for(time) == std::future_status::ready;
}

bool Service::runs_exclusively() const { return parts_->exclusive; }

void Service::with_memory_given_back(std::span<const std::shared_ptr<device::Device>> devices,
                                     const std::function<void()>& action) {
  if (devices.empty()) return action();
  const auto release = [](Parts* parts) {
    parts->scheduler.post([parts] { parts->interpreter.debugger().may_take_memory(); });
  };
  parts_->scheduler.call([&] { parts_->interpreter.debugger().give_memory_back(devices.front()); });
  const std::unique_ptr<Parts, decltype(release)> held(parts_.get(), release);
  with_memory_given_back(devices.subspan(1), action);
}

void Service::refuse(std::string kernel, std::string reason) {
  parts_->scheduler.post([&parts = *parts_, kernel = std::move(kernel), reason = std::move(reason)] {
    parts.interpreter.debugger().refuse(kernel, reason);
  });
}

void Service::notice(std::string text) {
  parts_->scheduler.post([&parts = *parts_, text = std::move(text)] { parts.publish(notice_event(text)); });
}

void Service::undebugged(std::string text) {
  parts_->scheduler.post([&parts = *parts_, text = std::move(text)] { parts.publish(undebugged_event(text)); });
}

void Service::report_fault(std::string_view error) {
  std::string report = launches().latest.fault_report(error);
  if (report.empty()) return;
  parts_->scheduler.post([&parts = *parts_, error = std::string(error), report = std::move(report)] {
    const std::string advice = fault_advice(error, parts.interpreter.debugger().breakpoints());
    parts.publish(fault_event(advice.empty() ? report : report + '\n' + advice));
  });
}

void Service::program_exited(std::optional<int> status) {
  parts_->scheduler.call([&] { parts_->interpreter.program_exited(status); });
}

}  // namespace warpstop::commands
