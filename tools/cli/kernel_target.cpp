// `warpstop kernel` and `warpstop open`: the CLI itself plays the host program, and serves the debugger to itself.

#include <csignal>
#include <nlohmann/json.hpp>

#include "runtime/agent/server.h"
#include "runtime/commands/launch_tally.h"
#include "runtime/symbols/symbols.h"
#include "support/exceptions.h"
#include "support/text.h"
#include "tools/cli/kernel_launch.h"
#include "tools/cli/snapshot_launch.h"
#include "tools/cli/target.h"

namespace warpstop::cli {
namespace {

constexpr control::ModuleId kOnlyModule = 1;

std::string describe_fault(const device::Fault& fault, const device::Launch& launch) {
  const auto line =
      fault.address ? symbols::Symbols(launch.module->cubin()).frames_at(*fault.address).front().line : std::nullopt;
  const std::string where = line ? fmt::format(" at {}:{}", printable(line->file.base_name()), line->number) : "";
  return fmt::format("The kernel faulted{}: {}", where, fault.what());
}

std::unique_ptr<LaunchSource> open_source(const Options& options) {
  if (options.mode == Options::Mode::kOpen) return open_snapshot(options);
  return std::make_unique<KernelLaunch>(options.kernel, options.device);
}

bool is_run_command(std::string_view line) {
  const auto match = find_command(line);
  return match && match->command->name == "run";
}

class KernelTarget final : public Target, private control::Host {
 public:
  KernelTarget(const Options& options, const Printer& printer)
      : Target(options, printer), source_(open_source(options)) {
    if (!source_->explanation().empty()) printer.notice(source_->explanation());
    service_.module_loaded(kOnlyModule, [cubin = source_->cubin()] { return cubin; });
    service_.connect([this](const commands::Event& event) {
      if (event.kind == "launch-ended" && event.data->value("outcome", "") == "faulted") faulted_ = true;
    });
    auto [near, far] = agent::socket_pair();
    server_.adopt(std::move(far));
    add_peer(std::move(near));
    batch_status().set_idle(kNeverRun);
    stays_at_snapshot_ = options.mode == Options::Mode::kOpen && !options.checks();
    if (!stays_at_snapshot_) return;
    if (const commands::Result result = Target::execute("run"); !result.ok()) throw Error("{}", result.error);
  }

  commands::Result execute(const std::string& line) override {
    // A snapshot is under way from the start, and `run` plays it again from there.
    if (options_.mode == Options::Mode::kOpen && running_ && !in_command_list_ && is_run_command(line)) execute("kill");
    commands::Result result = Target::execute(line);
    in_command_list_ = result.more;
    // A script's next line, or its end, must find the kernel gone.
    if (result.ok() && (result.command == "kill" || result.command == "detach")) {
      if (!wait_until([&] { return runs_seen_to_end_ == runs_; })) return failure(result.command, kStillRunning);
    }
    return result;
  }

  int finish() override {
    if (runs_ > 0) batch_status().set_idle({});
    if (ended_by_ctrl_c_) return 128 + SIGINT;
    // Ending the process is the one way to stop any kernel, and it takes the device with it.
    if (running_) return 0;
    if (thread_.joinable()) thread_.join();
    return faulted_ ? 1 : 0;
  }

 private:
  void on_event(Peer& peer, const commands::Event& event) override {
    if (event.kind == "exited") ++runs_seen_to_end_;
    Target::on_event(peer, event);
  }

  void interrupt(const std::shared_ptr<bool>& hopeless) override {
    if (!runs_original_) return Target::interrupt(hopeless);
    printer_.notice(
        "The kernel runs its original code, which cannot stop, so it is ended. With \"set kernels *\" it can.");
    killed_ = ended_by_ctrl_c_ = true;
  }

  bool running() override { return running_; }
  void kill() override { killed_ = true; }
  void detach() override {}

  void run() override {
    killed_ = faulted_ = false;
    // The last run's thread may still be waiting for the control thread, which this is.
    const auto last = std::make_shared<std::thread>(std::move(thread_));
    running_ = true;
    ++runs_;
    try {
      thread_ = std::thread([this, last] {
        if (last->joinable()) last->join();
        play_host();
      });
    } catch (const std::system_error&) {
      thread_ = std::move(*last);
      running_ = false;
      --runs_;
      throw;
    }
  }

  void play_host() {
    try {
      run_kernel(source_->fresh());
      if (!killed_ && !faulted_) source_->dump();
    } catch (const std::exception& error) {
      service_.notice(message_of(error));
      faulted_ = true;
    }
    running_ = runs_original_ = false;
    service_.program_exited(killed_ ? std::nullopt : std::optional(faulted_ ? 1 : 0));
  }

  void run_kernel(const device::Launch& launch) {
    service_.launches().clear();
    service_.launches().count(
        launch.kernel, launch.device->describe().ordinal.value_or(commands::LaunchTally::kSimulator), launch.shape);
    if (std::optional<control::SavedStop> saved = source_->saved_stop()) return run_saved(launch, std::move(*saved));
    // At a prompt the kernel is always debugged, so that Ctrl-C can stop it.
    const bool wanted = !options_.batch || (service_.armed() && service_.wants(kOnlyModule, launch.kernel));
    try {
      if (wanted && service_.debug(launch, /*always=*/!options_.batch)) return;
      runs_original_ = true;
      launch.module->launch(launch.kernel, launch.shape, launch.parameters);
      while (!killed_ && !launch.device->finished()) {
      }
    } catch (const device::Fault& fault) {
      throw Error("{}", describe_fault(fault, launch));
    }
  }

  void run_saved(const device::Launch& launch, control::SavedStop saved) {
    saved.waits = stays_at_snapshot_.exchange(false);
    service_.begin_at(std::move(saved));
    if (!service_.debug(launch, /*always=*/true)) throw Error("The snapshot's kernel cannot run on this device.");
    if (faulted_ && !source_->fault_hint().empty()) service_.notice(source_->fault_hint());
  }

  const std::unique_ptr<LaunchSource> source_;
  std::atomic<bool> stays_at_snapshot_ = false;
  std::atomic<bool> running_ = false, killed_ = false, faulted_ = false;
  std::atomic<bool> runs_original_ = false;
  std::atomic<unsigned> runs_ = 0;
  unsigned runs_seen_to_end_ = 0;
  bool in_command_list_ = false, ended_by_ctrl_c_ = false;
  std::thread thread_;
  commands::Service service_{*this};
  agent::Server server_{service_};
};

}  // namespace

std::unique_ptr<Target> open_kernel(const Options& options, const Printer& printer) {
  return std::make_unique<KernelTarget>(options, printer);
}

}  // namespace warpstop::cli
