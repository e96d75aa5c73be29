#include "tools/cli/ranks/reach.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "support/signals.h"
#include "support/text.h"
#include "support/words.h"
#include "tools/cli/launchers/child.h"
#include "tools/cli/ranks/multiplexer.h"

namespace warpstop::cli {
namespace {

std::vector<Reached> reach_here(const std::vector<pid_t>& processes) {
  std::vector<Reached> reached;
  for (const pid_t process : processes) {
    if (auto socket = protocol::connect_to(protocol::socket_of(process)))
      reached.push_back({"", process, std::move(socket)});
  }
  return reached;
}

std::unique_ptr<Multiplexer> start_bridge(std::vector<std::string> command) {
  // The hosts of a cluster share their files more often than the PATH of a login without a terminal.
  if (command.back() != "bridge")
    command.insert(command.end(), {std::filesystem::read_symlink("/proc/self/exe"), "bridge"});
  auto [near, far] = protocol::socket_pair();
  protocol::checked(fcntl(far.get(), F_SETFL, 0), "make a stream wait");
  const Child launcher(std::move(command), {}, Child::CtrlC::kIgnored, far.get());
  protocol::Descriptor output = protocol::duplicate(near.get());
  return std::make_unique<Multiplexer>(std::move(near), std::move(output));
}

/// Adds the processes that a bridge announces, and leaves a thread to carry their connections.
void reach_through(std::unique_ptr<Multiplexer> bridge, const std::string& launcher, const Printer& printer,
                   std::vector<Reached>& reached) {
  unsigned ready = 0, expected = 1;
  bridge->on_ready = [&](unsigned bridges) {
    ++ready;
    expected = bridges;
  };
  bridge->on_stray_line = [&](const std::string& line) { printer.notice(launcher + ": " + printable(line)); };
  bridge->on_announced = [&](const std::string& name) {
    const size_t colon = name.rfind(':');
    Reached process{printable(name.substr(0, colon)),
                    static_cast<pid_t>(parse_number(name.substr(colon + 1), "PID", INT32_MAX))};
    const auto is_same = [&](const Reached& other) {
      return other.host == process.host && other.process == process.process;
    };
    if (std::ranges::any_of(reached, is_same)) return;
    auto [near, far] = protocol::socket_pair();
    bridge->add(name, std::move(far));
    process.socket = std::move(near);
    reached.push_back(std::move(process));
  };
  while (ready < expected && bridge->pump()) {
  }
  if (ready == 0) throw Error("{} ended before `warpstop bridge` answered", launcher);
  if (ready < expected)
    printer.notice(fmt::format("Only {} of {} bridges answered through {}.", ready, expected, launcher));
  bridge->on_ready = nullptr;
  bridge->on_stray_line = bridge->on_announced = nullptr;
  start_detached([bridge = std::move(bridge)] { bridge->run(); });
}

}  // namespace

std::vector<Reached> reach_processes(const AttachOptions& options, const Printer& printer) {
  const std::vector<pid_t>& named = options.processes;
  std::vector<Reached> reached;
  if (options.bridges.empty()) reached = reach_here(named.empty() ? protocol::processes_with_sockets() : named);

  std::vector<std::unique_ptr<Multiplexer>> bridges;  // all are started first, so that their logins overlap
  std::ranges::transform(options.bridges, std::back_inserter(bridges), start_bridge);
  for (size_t index = 0; index < bridges.size(); ++index) {
    reach_through(std::move(bridges[index]), options.bridges[index][0], printer, reached);
  }
  std::erase_if(reached,
                [&](const Reached& each) { return !named.empty() && std::ranges::count(named, each.process) == 0; });
  for (const pid_t process : named) {
    if (std::ranges::count(reached, process, &Reached::process) > 0) continue;
    throw Error(
        "cannot attach to process {}. It must be yours, have libwarpstop.so loaded and have initialized CUDA; "
        "`warpstop attach` lists those that have.",
        process);
  }
  return reached;
}

void serve_bridge() {
  std::signal(SIGPIPE, SIG_IGN);
  std::array<char, 256> host{};
  protocol::checked(gethostname(host.data(), host.size() - 1), "learn the name of this host");
  std::ranges::replace(host, ' ', '_');

  Multiplexer bridge(protocol::duplicate(STDIN_FILENO), protocol::duplicate(STDOUT_FILENO));
  for (Reached& each : reach_here(protocol::processes_with_sockets())) {
    bridge.add(fmt::format("{}:{}", host.data(), each.process), std::move(each.socket));
  }
  const char* tasks = std::getenv("SLURM_STEP_NUM_TASKS");
  bridge.announce(tasks == nullptr ? 1 : parse_number(tasks, "SLURM_STEP_NUM_TASKS"));
  bridge.run();
}

}  // namespace warpstop::cli
