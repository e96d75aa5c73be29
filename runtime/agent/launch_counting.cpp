#include "runtime/agent/launch_counting.h"

#include "instrumentation/intercept/launch_watch.h"
#include "runtime/commands/launch_tally.h"

namespace warpstop::agent {
namespace {

class LaunchCounter final : public intercept::LaunchWatcher {
 public:
  explicit LaunchCounter(commands::Service& service) : service_(service), tally_(service.launches()) {}

  void launched(const Seen& launch) override { tally_.count(launch.symbol, launch.device, launch.shape); }
  void withdrawn(const Seen& launch, std::string_view reason) override {
    tally_.withdraw(launch.symbol, launch.device, launch.shape, reason);
  }
  void graph_launched() override { tally_.count_graph(); }
  void synchronized() override { tally_.latest.all_ended(); }
  void faulted(std::string_view error) override { service_.report_fault(error); }

 private:
  commands::Service& service_;
  commands::LaunchTally& tally_;
};

}  // namespace

void count_cuda_launches(commands::Service& service) { intercept::watch_launches(*new LaunchCounter(service)); }

}  // namespace warpstop::agent
