#pragma once

#include <atomic>
#include <future>

#include "runtime/commands/service.h"
#include "runtime/simulator/simulator.h"
#include "tests/unit/test_data.h"

namespace warpstop::commands {

class RunningProgram : public control::Host {
 public:
  bool running() override { return true; }
  void run() override {}
  void kill() override {}
  void detach() override {}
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

struct ServiceFixture {
  Result execute(const std::string& line) {
    std::promise<Result> result;
    service.submit(client, line, [&](const Result& given) { result.set_value(given); });
    return result.get_future().get();
  }
  std::vector<std::string> complete(const std::string& line) {
    std::promise<std::vector<std::string>> lines;
    service.complete(line, [&](const std::vector<std::string>& given) { lines.set_value(given); });
    return lines.get_future().get();
  }
  void load(control::ModuleId id) {
    service.module_loaded(id, [this] {
      ++cubin_reads;
      return cubin;
    });
  }
  std::future<bool> start(const StraightLaunch& each) {
    return std::async(std::launch::async, [&] { return service.debug(each.launch); });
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
  Service service{program};
  Service::ClientId client = service.connect([this](const Event& event) { events += event.text; });
};

}  // namespace warpstop::commands
