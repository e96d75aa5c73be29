#pragma once

#include <atomic>
#include <future>

#include "runtime/commands/dialogue.h"
#include "runtime/commands/render/render.h"
#include "runtime/debugger/service.h"
#include "runtime/simulator/simulator.h"
#include "tests/unit/test_data.h"

namespace warpstop::commands {

class RunningProgram : public debugger::Host {
 public:
  bool running() override { return true; }
};

/// A launch of `straight` over one warp, as a rule on a simulated GPU of its own.
struct StraightLaunch {
  explicit StraightLaunch(const std::shared_ptr<const cubin::Cubin>& cubin,
                          std::shared_ptr<device::Device> on = simulator::open())
      : gpu(std::move(on)) {
    const device::Address address = buffer.start();
    launch = {gpu, gpu->load(cubin), "straight", {.block = {32}}};
    append(launch.parameters, bytes_of(address));
    gpu->fill(buffer.range(), 0);
  }
  int last_result() {
    int value = 0;
    gpu->read(buffer.start() + 31 * sizeof value, writable_bytes_of(value));
    return value;
  }

  std::shared_ptr<device::Device> gpu;
  device::Buffer buffer{gpu, 32 * sizeof(int)};
  device::Launch launch;
};

struct Result : api::Output {
  std::string error() const { return failure ? failure->what() : ""; }
};

struct ServiceFixture {
  std::future<Result> submit(const std::string& line) {
    const auto result = std::make_shared<std::promise<Result>>();
    const auto work = [this, line](const api::Call& call) { return dialogue.take({line}, call); };
    service.submit(client, work, [result](api::Output output) {
      output.text = without_styles(output.text);
      result->set_value({output});
    });
    return result->get_future();
  }

  Result execute(const std::string& line) { return submit(line).get(); }

  /// Does something as one task, and waits for its result.
  template <typename Work>
  auto as_client(Work work) {
    std::promise<decltype(work(api::Call()))> result;
    service.submit(client, work, [&](const auto& given) { result.set_value(given); });
    return result.get_future().get();
  }

  api::Reply call(const api::Request& request) {
    return as_client([&](const api::Call& serve) { return serve(request); });
  }

  std::vector<std::string> complete(const std::string& line) {
    return as_client([&](const api::Call& serve) { return commands::Dialogue().complete(line, serve); });
  }

  bool wants(debugger::ModuleId module, std::string_view kernel) {
    return port.classify(module, kernel) != device::Disposition::kUntouched;
  }

  debugger::Service::ClientId connect() {
    return service.connect([this](const api::Event& event) { events += without_styles(render(event)); });
  }

  void load(debugger::ModuleId id) {
    port.module_loaded(id, [this] {
      ++cubin_reads;
      return cubin;
    });
  }
  std::future<bool> start(const StraightLaunch& each) {
    return std::async(std::launch::async, [&] { return port.run({each.launch}); });
  }
  /// The text of the events so far.
  std::string told() {
    complete("");
    return events;
  }

  std::shared_ptr<const cubin::Cubin> cubin = test::load_cubin("control/flow.cubin");
  std::atomic<int> cubin_reads = 0;
  std::string events;
  RunningProgram program;
  Dialogue dialogue;
  debugger::Service service{program, run_breakpoint_commands};
  debugger::ProgramPort& port = service.program();
  debugger::Service::ClientId client = connect();
};

}  // namespace warpstop::commands
