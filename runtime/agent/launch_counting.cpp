#include "runtime/agent/launch_counting.h"

#include "instrumentation/intercept/launch_watch.h"

namespace warpstop::agent {
namespace {

class LaunchCounter final : public intercept::LaunchWatcher {
 public:
  explicit LaunchCounter(commands::LaunchTally& tally) : tally_(tally) {}

  void launched(const Seen& launch) override { tally_.count(launch.symbol, launch.device, launch.shape); }
  void withdrawn(const Seen& launch, std::string_view reason) override {
    tally_.withdraw(launch.symbol, launch.device, launch.shape, reason);
  }
  void graph_launched() override { tally_.count_graph(); }

 private:
  commands::LaunchTally& tally_;
};

}  // namespace

void count_cuda_launches(commands::LaunchTally& tally) { intercept::watch_launches(*new LaunchCounter(tally)); }

}  // namespace warpstop::agent
