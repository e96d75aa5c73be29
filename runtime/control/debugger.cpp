// Modules, breakpoints and settings. The debugger's launches are in debugger_launch.cpp and debugger_turns.cpp.

#include "runtime/control/debugger.h"

#include <algorithm>

#include "runtime/control/catching/catch_traps.h"
#include "runtime/control/kernel_patterns.h"

namespace warpstop::control {
namespace {

constexpr size_t kMostNearPlaces = 4;

void merge_miss(Miss& known, Miss more) {
  // What a module with the right file or function says is worth more than what came before it.
  if (!more.reason.empty() && !more.near.empty()) known = {};
  if (known.reason.empty()) known.reason = std::move(more.reason);
  for (std::string& name : more.near) {
    if (known.near.size() < kMostNearPlaces && std::ranges::count(known.near, name) == 0) {
      known.near.push_back(std::move(name));
    }
  }
}

}  // namespace

void Debugger::add_module(ModuleId id, CubinSource source) {
  const auto module = modules_[id] = std::make_shared<Module>(id, std::move(source), sources_);
  for (auto& [number, breakpoint] : breakpoints_) bind(breakpoint, *module, true);
}

void Debugger::remove_module(ModuleId id) {
  modules_.erase(id);
  // A launch of it still needs the sites.
  if (std::ranges::any_of(targets(), [&](Target* target) { return target->module().id() == id; })) return;
  for (auto& [number, breakpoint] : breakpoints_) breakpoint.sites.erase(id);
  observer_.interest_changed();
}

void Debugger::bind(Breakpoint& breakpoint, Module& module, bool announce) {
  if (breakpoint.catchpoint) return;
  try {
    Resolution found = resolve(breakpoint.location, module.symbols());
    if (found.sites.empty()) {
      if (!breakpoint.ever_bound) merge_miss(breakpoint.miss, explain_miss(breakpoint.location, module.symbols()));
      return;
    }
    breakpoint.sites[module.id()] = std::move(found.sites);
    if (found.moved_to_line) {
      tell({BreakpointNews::Kind::kMoved, breakpoint.number,
            fmt::format("Breakpoint {} moved to line {}: {} has no code.", breakpoint.number, *found.moved_to_line,
                        breakpoint.location.text())});
    }
    if (!std::exchange(breakpoint.ever_bound, true) && announce) {
      tell({BreakpointNews::Kind::kBound, breakpoint.number,
            fmt::format("Pending breakpoint {} ({}) is now bound.", breakpoint.number, breakpoint.location.text())});
    }
  } catch (const Error& failure) {
    const std::string message = fmt::format("A module cannot hold breakpoints: {}", failure.what());
    if (said_.insert(message).second) observer_.undebugged(message);
  }
}

void Debugger::tell(const BreakpointNews& news) {
  if (said_.insert(news.message).second) observer_.breakpoint_news(news);
}

const Breakpoint& Debugger::add_breakpoint(Breakpoint breakpoint) {
  breakpoint.number = last_breakpoint_ = std::max(last_breakpoint_ + 1, least_breakpoint_);
  Breakpoint& added = breakpoints_[last_breakpoint_] = std::move(breakpoint);
  for (const auto& [id, module] : modules_) bind(added, *module, false);
  changed();
  return added;
}

const Breakpoint& Debugger::breakpoint(uint32_t number) const {
  const auto found = breakpoints_.find(number);
  if (found == breakpoints_.end()) throw Error("No breakpoint number {}.", number);
  return found->second;
}

void Debugger::change_breakpoint(uint32_t number, const std::function<void(Breakpoint&)>& change) {
  change(breakpoints_.at(breakpoint(number).number));
  changed();
}

void Debugger::delete_breakpoint(uint32_t number) {
  breakpoints_.erase(uint32_t{breakpoint(number).number});
  changed();
}

void Debugger::change_settings(const std::function<void(Settings&)>& change) {
  change(settings_);
  observer_.interest_changed();
}

Catcher& Debugger::catcher() {
  if (!catcher_) catcher_ = std::make_shared<Catcher>();
  return *catcher_;
}

void Debugger::changed() {
  for (Run* run : runs_) run->traps.reset();
  observer_.interest_changed();
}

bool Debugger::armed() const {
  return settings_.break_on_launch || !settings_.kernels.empty() || settings_.verify || settings_.examiner ||
         settings_.asks_for_slices() || interrupt_ ||
         std::ranges::any_of(breakpoints_, [](const auto& entry) { return entry.second.enabled; });
}

bool Debugger::selected(std::string_view kernel) const {
  return std::ranges::any_of(settings_.kernels, [&](const auto& pattern) { return matches_kernel(pattern, kernel); });
}

bool Debugger::wants_verified(const Module& module, std::string_view kernel) const {
  const auto times = times_verified_.find({module.id(), std::string(kernel)});
  if (times != times_verified_.end() && times->second == settings_.verify->launches) return false;
  const auto matches = [&](const std::string& pattern) { return matches_kernel(pattern, kernel); };
  return (settings_.kernels.empty() || selected(kernel)) && std::ranges::none_of(settings_.verify->skipped, matches);
}

bool Debugger::wants(ModuleId id, std::string_view kernel) {
  const auto found = modules_.find(id);
  if (found == modules_.end()) return false;
  Module& module = *found->second;
  const bool wanted = settings_.examiner ? settings_.kernels.empty() || selected(kernel)
                      : settings_.verify ? wants_verified(module, kernel)
                                         : settings_.break_on_launch || interrupt_ || selected(kernel) ||
                                               (settings_.asks_for_slices() && settings_.kernels.empty()) ||
                                               has_breakpoint_in(module, kernel);
  if (wanted) module.cubin();  // by which debug() knows the launch's module
  return wanted;
}

bool Debugger::has_breakpoint_in(Module& module, std::string_view kernel) const {
  const auto known = module.reach.find(kernel);
  // Until a launch has shown which functions it calls, a kernel may reach all code but that of other kernels.
  const auto may_reach = [&](const symbols::Site& site) {
    const uint32_t section = site.scope.address.section;
    if (known != module.reach.end()) return std::ranges::count(known->second, section) != 0;
    const cubin::Symbol* owner = module.cubin()->function_at({section, 0});
    return owner == nullptr || !owner->is_kernel() || owner->name == kernel;
  };
  return std::ranges::any_of(breakpoints_, [&](const auto& entry) {
    if (entry.second.catchpoint) return entry.second.catches_in(kernel);
    const auto sites = entry.second.sites.find(module.id());
    return entry.second.enabled && sites != entry.second.sites.end() && std::ranges::any_of(sites->second, may_reach);
  });
}

std::shared_ptr<Module> Debugger::module_of(const device::Launch& launch) {
  std::shared_ptr<const cubin::Cubin> cubin = launch.module->cubin();
  for (const auto& [id, module] : modules_) {
    if (module->is_known_as(*cubin)) return module;
  }
  for (const auto& [id, module] : modules_) {
    if (module->cubin() == cubin) return module;
  }
  const ModuleId id = next_own_module_++;
  add_module(id, [cubin] { return cubin; });
  modules_[id]->cubin();
  return modules_[id];
}

void Debugger::program_exited() {
  interrupt_ = false;
  abandoned_before_ = std::min(abandoned_before_, tickets_);
  said_.clear();
  for (auto& [number, breakpoint] : breakpoints_) {
    if (breakpoint.catchpoint) breakpoint.catchpoint->watched.reset();
  }
  observer_.interest_changed();
}

}  // namespace warpstop::control
