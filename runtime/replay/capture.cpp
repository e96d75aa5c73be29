#include "runtime/replay/capture.h"

#include <algorithm>
#include <cerrno>
#include <map>
#include <set>

namespace warpstop::replay {
namespace {

using snapshot::Placement;
using snapshot::Region;

std::vector<Placement> variable_placements(device::Module& module) {
  std::vector<Placement> found;
  std::set<std::string_view> seen;
  for (const cubin::Variable& variable : module.cubin()->variables()) {
    const std::string_view name = variable.symbol->name;
    const std::optional<device::Range> range = seen.insert(name).second ? module.variable(name) : std::nullopt;
    if (range) found.push_back({std::string(name), range->start, range->size});
  }
  return found;
}

/// A module can have thousands of functions. These are the ones that the kernel needs pointers to.
std::vector<Placement> function_placements(const preempt::Execution& execution) {
  std::map<std::string_view, device::Address> addresses;
  for (const auto& [symbol, address] : execution.bound_symbols()) {
    if (symbol->is_function()) addresses[symbol->name] = address;
  }
  std::vector<Placement> found;
  found.reserve(addresses.size());
  for (const auto& [name, address] : addresses) found.push_back({std::string(name), address});
  return found;
}

/// A managed variable lies inside an allocation, and two symbols can name one variable.
std::vector<Region> without_overlaps(std::vector<Region> regions) {
  std::ranges::stable_sort(regions, {}, &Region::start);
  std::vector<Region> apart;
  for (const Region& region : regions) {
    if (region.size == 0) continue;
    if (apart.empty() || region.start >= apart.back().end()) {
      apart.push_back(region);
    } else {
      apart.back().size = std::max(apart.back().end(), region.end()) - apart.back().start;
    }
  }
  return apart;
}

}  // namespace

snapshot::Manifest manifest_of(preempt::Execution& execution) {
  const device::Launch& launch = execution.launch();
  const device::Device::Description device = launch.device->describe();
  snapshot::Manifest manifest{.program = program_invocation_short_name,
                              .device = device.name,
                              .simulated = !device.ordinal,
                              .stack_limit = launch.device->stack_limit(),
                              .parameter_copy = execution.parameter_copy(),
                              .grid_workspace = launch.shape.cooperative ? execution.grid_workspace().start : 0,
                              .variables = variable_placements(*launch.module),
                              .functions = function_placements(execution)};
  std::vector<Region> regions;
  for (const device::Range& range : execution.program_allocations()) regions.push_back({range.start, range.size});
  for (const Placement& variable : manifest.variables) {
    regions.push_back({variable.address, variable.size, Region::Kind::kVariables});
  }
  regions.push_back({manifest.parameter_copy, launch.parameters.size(), Region::Kind::kDebugger});
  if (launch.shape.cooperative) {
    regions.push_back({manifest.grid_workspace, execution.grid_workspace().size, Region::Kind::kDebugger});
  }
  manifest.regions = without_overlaps(std::move(regions));
  return manifest;
}

}  // namespace warpstop::replay
