// Stands where a CUDA program and CUPTI would: it starts the agent, and hands it launches on the simulator.
//
// Usage: agent_host STEP...   Steps run in order; `launch` prints one result of saxpy.cu.

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <map>
#include <numeric>
#include <thread>
#include <warpstop/warpstop.hpp>

#include "runtime/agent/agent.h"
#include "runtime/simulator/simulator.h"
#include "tests/unit/test_data.h"

namespace {

using namespace warpstop;

void launch_saxpy() {
  static std::atomic<debugger::ModuleId> last_module = 0;
  const debugger::ModuleId module = ++last_module;
  auto cubin = test::load_cubin("agent/saxpy.cubin");
  debugger::ProgramPort& port = agent::Agent::get().service().program();
  port.module_loaded(module, [=] { return cubin; });

  std::vector<float> values(32);
  std::iota(values.begin(), values.end(), 0.0F);
  const auto bytes = std::as_writable_bytes(std::span(values));
  const auto device = simulator::open();
  const device::Buffer x(device, bytes.size()), y(device, bytes.size());
  device->write(x.start(), bytes);
  device->fill(y.range(), 0);
  const struct {
    float a;
    device::Address x, y;
  } parameters{2, x.start(), y.start()};

  device::Launch launch{device, device->load(cubin), "saxpy", {.block = {32}}};
  append(launch.parameters, bytes_of(parameters));
  port.launches().count(launch.kernel, {}, launch.shape);
  const device::Disposition decision =
      port.armed() ? port.classify(module, launch.kernel) : device::Disposition::kUntouched;
  if (decision == device::Disposition::kUntouched || !port.run({launch, decision})) run_untouched(launch);
  device->read(y.start(), bytes);
  fmt::print("y[5] = {}\n", values[5]);
}

void use_api() {
  fmt::print("breakpoint {}\n", set_breakpoint("saxpy.cu:4 if i == 5"));
  static const auto change_result = [](const Output& stop) {
    fmt::print("stop {}\n{}", stop.json, command("print scaled").text);
    command("set var scaled = 77");
    command("print nonsense");
  };
  on_stop(change_result);
}

/// As the library does when CUPTI cannot be had, and when a wanted launch cannot be taken over.
void fail_to_intercept() {
  agent::Agent::get();
  agent::Agent::report_failed_start("CUPTI was not found");
}
void refuse_launch() { agent::Agent::get().service().program().refuse("saxpy", "its stream is being captured"); }

void report_bad_access() {
  device::Fault fault("an illegal memory access was encountered");
  fault.kind = device::Fault::Kind::kBadAddress;
  agent::Agent::get().service().program().report_fault(fault);
}

void fork_and_launch() {
  const pid_t child = fork();
  if (child == 0) {
    launch_saxpy();
    std::exit(0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  fmt::print("child status {}\n", status);
}

/// A program may block a signal late and wait for it. It dies if any of the library's threads still takes that one.
void wait_for_own_signal() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGUSR1);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  kill(getpid(), SIGUSR1);
  int taken = 0;
  sigwait(&signals, &taken);
  fmt::print("took signal {}\n", taken);
}

void launch_from_threads() { const std::jthread first(launch_saxpy), second(launch_saxpy); }

void launch_until_input_ends() {
  fmt::print("ready\n");
  while (std::getchar() != EOF) launch_saxpy();
}

}  // namespace

int main(int count, char** words) try {
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  const std::map<std::string, void (*)()> steps{
      {"start", [] { agent::Agent::get(); }},
      {"launch", launch_saxpy},
      {"api", use_api},
      {"own-break", [] { fmt::print("own breakpoint {}\n", set_breakpoint("nowhere.cu:1")); }},
      {"no-cupti", fail_to_intercept},
      {"fault", report_bad_access},
      {"refuse", refuse_launch},
      {"fork", fork_and_launch},
      {"signal", wait_for_own_signal},
      {"threads", launch_from_threads},
      {"serve", launch_until_input_ends},
      {"fail", [] { std::exit(7); }},
  };
  for (const char* step : std::span(words + 1, count - 1)) steps.at(step)();
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "agent_host: %s\n", error.what());
  return 99;
}
