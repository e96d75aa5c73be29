#include "runtime/preempt/execution.h"

#include <algorithm>
#include <utility>

#include "runtime/preempt/originals.h"
#include "runtime/preempt/save_area.h"
#include "runtime/preempt/shadows.h"
#include "runtime/preempt/slots.h"

namespace warpstop::preempt {

using rewrite::BlockMode;
using rewrite::Control;

struct Execution::Parts {
  Parts(device::Launch given, const Options& given_options)
      : launch(std::move(given)),
        options(given_options),
        area(launch.device, rewrite::checked_block_count(launch.shape), launch.parameters.size()),
        originals(launch),
        target(rewrite::prepare(
            rewrite::link(launch.module->cubin(), launch.kernel, originals.bindings(area.parameter_copy())),
            launch.shape, launch.device->stack_limit(), area.control())),
        shadows(launch, target, options.variant),
        stop{.cubin = target.program.cubin,
             .kernel = launch.kernel,
             .shape = launch.shape,
             .parameters = launch.parameters,
             .windows = {.constant = target.program.constant_window},
             .started = std::vector<bool>(launch.shape.grid.volume()),
             .code_layout = target.program.layout} {}

  /// The saved blocks that a plan restores.
  std::vector<uint64_t> chosen(const Plan& plan) const {
    if (plan.only && !stop.blocks.contains(plan.only->block)) throw Error("the block to run has no saved state");
    if (plan.only) return {plan.only->block};
    std::vector<uint64_t> all;
    for (const auto& [index, block] : stop.blocks) all.push_back(index);
    return all;
  }

  static uint32_t chosen_warps(const Plan& plan) { return plan.only ? plan.only->warps : ~0U; }

  std::set<rewrite::ResumePoint> resume_points(const std::vector<uint64_t>& blocks) const {
    std::set<rewrite::ResumePoint> points;
    for (const uint64_t index : blocks) {
      const state::Block& block = stop.blocks.at(index);
      for (uint32_t thread = 0; thread < block.threads.size(); ++thread) {
        if (block.threads[thread].status != state::ThreadStatus::kExited)
          points.insert(resume_point(target.program, block, thread));
      }
    }
    return points;
  }

  bool holds_warps(const Plan& plan) const {
    if (!plan.only) return false;
    const std::vector<state::Warp>& warps = stop.blocks.at(plan.only->block).warps;
    for (size_t warp = 0; warp < warps.size(); ++warp) {
      if (warps[warp].live != 0 && (plan.only->warps >> warp & 1) == 0) return true;
    }
    return false;
  }

  /// Returns how many blocks may start. With too little memory for new ones too, the saved ones go on alone.
  uint64_t make_room(const Plan& plan, uint64_t restored, uint32_t resident) {
    // Blocks start only until one stops, so no more can be saved than were before and than fit on the device at once.
    const uint64_t waiting = plan.only ? 0 : std::count(stop.started.begin(), stop.started.end(), false);
    try {
      area.reset(restored + std::min<uint64_t>(waiting, resident), target.slot.size());
      return waiting;
    } catch (const Refusal&) {
      if (restored == 0) throw;
      area.reset(restored, target.slot.size());
      return 0;
    }
  }

  void set_up(const Plan& plan, const std::vector<uint64_t>& blocks, const LoadedShadow& shadow) {
    const uint64_t waiting = make_room(plan, blocks.size(), shadow.resident_blocks);
    for (uint64_t block = 0; waiting > 0 && block < stop.started.size(); ++block) {
      if (!stop.started[block]) area.set_mode(block, BlockMode::kStart);
    }
    for (const uint64_t block : blocks) area.enter(block);
    area.write_slots([&](uint64_t block, std::span<std::byte> slot) {
      pack_slot(target, shadow.shadow, stop.blocks.at(block), chosen_warps(plan), slot);
    });
    if (std::ranges::any_of(plan.traps, [](const rewrite::Trap& trap) { return trap.condition.has_value(); })) {
      std::vector<device::Range> readable = launch.device->allocations();
      std::ranges::copy(originals.variables(), std::back_inserter(readable));
      area.set_readable(std::move(readable));
    }
    if (const auto constants = shadow.module->variable(rewrite::kConstantsSymbol)) {
      launch.device->write(constants->start, originals.read_constants());
    }
    area.upload({.flags = holds_warps(plan) ? Control::kWarpsHeld : 0,
                 .filter_lanes = plan.filter.lanes,
                 .filter_warps = plan.filter.warps,
                 .filter_block_mask = plan.filter.block_mask,
                 .filter_block_value = plan.filter.block_value},
                stop.parameters);
  }

  void wait(const Poll& poll) {
    try {
      for (bool asked = false; !launch.device->finished();) {
        if (poll && poll() && !std::exchange(asked, true)) area.request_stop();
      }
    } catch (device::Fault& fault) {
      locate(fault);
      throw;
    }
  }

  /// A device knows only the shadow's code.
  void locate(device::Fault& fault) const {
    if (!fault.address) return;
    uint32_t offset = fault.address->offset;
    for (const auto& [original, moved] : running->shadow.moved) {
      if (moved == fault.address->offset) offset = original;
    }
    fault.address = offset < target.program.size() ? std::optional(target.program.address_at(offset)) : std::nullopt;
  }

  Outcome collect(const Plan& plan) {
    area.download();
    for (uint64_t block = 0; !plan.only && block < stop.started.size(); ++block) {
      if (area.mode(block) == BlockMode::kStart) stop.started[block] = true;
    }
    if (const Control& results = area.results(); results.stack_top != 0) {
      stop.windows = {results.local_window, results.shared_window, stop.windows.constant, results.stack_top};
    }
    std::multimap<cubin::CodeAddress, uint32_t> traps;
    for (uint32_t i = 0; i < plan.traps.size(); ++i) traps.emplace(plan.traps[i].address, i);
    const auto is_saved = [held = holds_warps(plan)](const rewrite::DirectoryEntry& entry) {
      return held || entry.saved_lanes != decltype(entry.saved_lanes){};
    };
    for (const rewrite::DirectoryEntry& entry : area.directory()) {
      if (entry.key != 0 && !is_saved(entry)) stop.blocks.erase(entry.key - 1);
    }
    Outcome outcome;
    area.read_slots(is_saved, [&](const rewrite::DirectoryEntry& entry, ByteView slot) {
      collect_block(plan, traps, entry, slot, outcome.hits);
    });
    std::ranges::stable_sort(outcome.hits, {}, &Hit::thread);
    outcome.finished =
        stop.blocks.empty() && std::find(stop.started.begin(), stop.started.end(), false) == stop.started.end();
    return outcome;
  }

  void collect_block(const Plan& plan, const std::multimap<cubin::CodeAddress, uint32_t>& traps,
                     const rewrite::DirectoryEntry& entry, ByteView slot, std::vector<Hit>& hits) {
    const uint64_t index = entry.key - 1;
    if (!stop.blocks.contains(index)) stop.blocks[index] = empty_block(target);
    state::Block& block = stop.blocks[index];
    for (const Match& match : unpack_slot(target, entry, slot, chosen_warps(plan), block)) {
      auto trap = traps.lower_bound(block.threads[match.thread].pc);
      for (uint32_t rest = match.traps; rest != 0 && trap != traps.end(); rest >>= 1, ++trap) {
        if ((rest & 1) != 0) hits.push_back({trap->second, {index, match.thread}, match.undecided});
      }
    }
  }

  device::Launch launch;
  Options options;
  SaveArea area;
  Originals originals;
  rewrite::Target target;
  ShadowCache shadows;
  state::Stop stop;
  const LoadedShadow* running = nullptr;
  bool started = false;
};

Execution::Execution(device::Launch launch, const Options& options)
    : parts_(std::make_unique<Parts>(std::move(launch), options)) {}

Execution::~Execution() = default;

const device::Launch& Execution::launch() const { return parts_->launch; }

state::Stop& Execution::stop() { return parts_->stop; }

bool Execution::started() const { return parts_->started; }

std::vector<uint32_t> Execution::sections() const {
  std::vector<uint32_t> all;
  for (const auto& [start, section] : parts_->target.program.layout) all.push_back(section.section);
  return all;
}

std::optional<cubin::CodeAddress> Execution::nearest_trap_address(cubin::CodeAddress address) const {
  const rewrite::Target& target = parts_->target;
  const std::optional<uint32_t> offset = target.program.offset_of(address);
  const std::optional<uint32_t> site =
      offset ? target.analysis.site_for[*offset / sass::kInstructionSize] : std::nullopt;
  return site ? std::optional(target.program.address_at(*site)) : std::nullopt;
}

bool Execution::can_trap_at(cubin::CodeAddress address) const { return nearest_trap_address(address) == address; }

std::vector<cubin::CodeAddress> Execution::trap_addresses() const {
  const rewrite::Target& target = parts_->target;
  std::vector<cubin::CodeAddress> all;
  for (uint32_t offset = 0; offset < target.program.size(); offset += sass::kInstructionSize) {
    if (target.analysis.can_hold_site(offset)) all.push_back(target.program.address_at(offset));
  }
  return all;
}

Outcome Execution::run(const Plan& plan, const Poll& poll) {
  Parts& parts = *parts_;
  const std::vector<uint64_t> blocks = parts.chosen(plan);
  parts.running = &parts.shadows.get(plan.traps, parts.resume_points(blocks));
  parts.set_up(plan, blocks, *parts.running);
  parts.running->module->launch(parts.launch.kernel, parts.launch.shape, parts.stop.parameters);
  parts.started = true;
  parts.wait(poll);

  Outcome outcome;
  try {
    outcome = parts.collect(plan);
  } catch (const std::exception& error) {
    throw device::Fault("the stopped kernel's state could not be fetched: {}", error.what());
  }
  if (parts.options.scrub && !outcome.finished) {
    parts.area.scrub();
    parts.launch.device->dirty();
  }
  // The saved blocks had to go on alone, and have finished without a stop.
  const bool more_to_start = !outcome.finished && !plan.only && parts.area.results().flags == 0;
  return more_to_start ? run(plan, poll) : outcome;
}

}  // namespace warpstop::preempt
