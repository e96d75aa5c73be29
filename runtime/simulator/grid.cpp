#include "runtime/simulator/grid.h"

#include <algorithm>
#include <numeric>

#include "support/text.h"

namespace warpstop::simulator {
namespace {

using cubin::AttributeId;

constexpr uint32_t kMostThreads = 1024, kMostStack = 512 << 10;
// A multiprocessor has four register files, and a warp lives in one of them.
constexpr uint32_t kRegisterFiles = 4, kRegistersPerFile = 16384, kRegisterGranule = 8, kSharedGranule = 128;

uint64_t shared_size(const Architecture& architecture, const cubin::Kernel& kernel, const LaunchShape& shape) {
  return round_up(uint64_t{std::max(kernel.static_shared, architecture.reserved_shared)} + shape.dynamic_shared,
                  kSharedGranule);
}

uint32_t stack_size(const cubin::Kernel& kernel) {
  return kernel.stack_size == cubin::Kernel::kUnboundedStack ? kStackLimit : std::max(kernel.stack_size, kStackLimit);
}

uint32_t warps_that_fit(const Architecture& architecture, const cubin::Kernel& kernel) {
  const uint32_t per_warp = round_up(std::max(kernel.registers, 1U), kRegisterGranule) * kWarpSize;
  return std::min(architecture.warps_per_multiprocessor, kRegisterFiles * (kRegistersPerFile / per_warp));
}

std::optional<Dim3> declared_block(const cubin::Kernel& kernel, AttributeId id) {
  const cubin::Attribute* attribute = cubin::find_attribute(kernel.attributes, id);
  if (attribute == nullptr) return std::nullopt;
  return Dim3{attribute->word(0), attribute->word(1), attribute->word(2)};
}

// Why the hardware would refuse a launch; empty if it would not.
std::string obstacle(const Architecture& architecture, const cubin::Kernel& kernel, const LaunchShape& shape) {
  const auto within = [](Dim3 size, Dim3 most) { return most.contains({size.x - 1, size.y - 1, size.z - 1}); };
  if (!within(shape.grid, {0x7fffffff, 65535, 65535})) return "the grid is empty or too large";
  if (!within(shape.block, {1024, 1024, 64}) || shape.block.volume() > kMostThreads) {
    return "the block is empty or too large";
  }
  if (shape.block.volume() > declared_block(kernel, AttributeId::kMaxThreads).value_or(shape.block).volume() ||
      shape.block != declared_block(kernel, AttributeId::kRequiredThreads).value_or(shape.block)) {
    return "the block does not meet its launch bounds";
  }
  if (shape.warps_per_block() > warps_that_fit(architecture, kernel)) {
    return fmt::format("{} threads of {} registers do not fit", shape.threads_per_block(), kernel.registers);
  }
  if (shared_size(architecture, kernel, shape) > architecture.shared_per_multiprocessor) {
    return "it needs too much shared memory";
  }
  return stack_size(kernel) > kMostStack ? "it needs too large a stack" : "";
}

std::string coordinates(Dim3 extent, uint64_t index) {
  const Dim3 at = extent.unflatten(index);
  return fmt::format("({},{},{})", at.x, at.y, at.z);
}

}  // namespace

uint32_t resident_blocks(const Machine& machine, const cubin::Kernel& kernel, const LaunchShape& shape) {
  const Architecture& architecture = machine.architecture;
  if (!obstacle(architecture, kernel, shape).empty()) return 0;
  const uint32_t by_shared = architecture.shared_per_multiprocessor / shared_size(architecture, kernel, shape);
  const uint32_t by_warps = warps_that_fit(architecture, kernel) / shape.warps_per_block();
  const uint32_t each = std::min({architecture.blocks_per_multiprocessor, by_shared, by_warps});
  const uint32_t fit = each * machine.options.multiprocessors;
  return shape.cooperative ? fit : std::min(machine.options.resident_blocks, fit);
}

Grid::Grid(Machine& machine, std::shared_ptr<Program> program, const cubin::Kernel& kernel, const LaunchShape& shape,
           ByteView parameters, Address launch_bank)
    : program_(std::move(program)),
      environment_{.machine = machine,
                   .shape = shape,
                   .entry = program_->address_of(program_->cubin()->symbols()[kernel.symbol]),
                   .declared_registers = kernel.registers,
                   .stack_size = stack_size(kernel),
                   .shared_size = static_cast<uint32_t>(shared_size(machine.architecture, kernel, shape)),
                   .block_barriers = std::min(kernel.barriers, Block::kBarriers)},
      unstarted_(shape.grid.volume()) {
  if (const std::string reason = obstacle(machine.architecture, kernel, shape); !reason.empty()) {
    throw Error("cannot launch {}: {}", printable(kernel.name), reason);
  }
  if (parameters.size() < kernel.parameter_size || kernel.parameter_base + parameters.size() > kConstantBankSize) {
    throw Error("cannot launch {}: it takes {} bytes of parameters, not {}", printable(kernel.name),
                kernel.parameter_size, parameters.size());
  }
  const uint32_t most = resident_blocks(machine, kernel, shape);
  if (shape.cooperative && unstarted_ > most) {
    throw Error("cannot launch {}: a cooperative launch has {} blocks, and only {} fit at once", printable(kernel.name),
                unstarted_, most);
  }
  ++machine.launches;
  bind_constants(kernel, parameters, launch_bank);
  choose_block_order();
  while (unstarted_ > 0 && resident_.size() < most) {
    resident_.push_back(start_block(resident_.size() % machine.options.multiprocessors));
  }
}

Grid::~Grid() { environment_.machine.memory.release(workspace_, GlobalMemory::Owner::kDevice); }

void Grid::bind_constants(const cubin::Kernel& kernel, ByteView parameters, Address launch_bank) {
  constexpr unsigned kUserBank = 3;
  Machine& machine = environment_.machine;
  const LaunchConstants& at = machine.architecture.constants;
  const std::span<std::byte> bank = machine.memory.view(launch_bank, kConstantBankSize);
  const auto put = [&](uint32_t offset, const auto& value) { std::memcpy(&bank[offset], &value, sizeof value); };
  std::fill_n(bank.begin(), at.descriptor, std::byte{0});
  environment_.constant_banks[0] = bank;
  for (const auto& [number, range] : program_->constant_banks(kernel)) {
    if (number >= environment_.constant_banks.size()) throw Error("malformed cubin: it has constant bank {}", number);
    environment_.constant_banks[number] = machine.memory.view(range.start, range.size);
    if (number == kUserBank) put(at.user_constants_address, range.start);
  }
  put(at.block_size, environment_.shape.block);
  put(at.grid_size, environment_.shape.grid);
  put(at.shared_window, kSharedWindow);
  put(at.local_window, kLocalWindow);
  put(at.stack_top, kStackTop);
  put(at.dynamic_shared, environment_.shape.dynamic_shared);
  put(at.grid_id, machine.launches);
  put(at.multiprocessors, machine.options.multiprocessors);
  put(at.reserved_shared, machine.architecture.reserved_shared);
  put(at.parameters_address, launch_bank + kernel.parameter_base);
  put(at.descriptor, kMemoryDescriptor);
  if (environment_.shape.cooperative) put(at.grid_workspace, std::rotl(make_workspace(), 32));
  std::ranges::copy(parameters, bank.begin() + kernel.parameter_base);
}

// Its size, then the count of arrivals. Each launch has a new one, so a pointer kept from the one before faults.
Address Grid::make_workspace() {
  constexpr uint32_t kContents[] = {8, 0};
  GlobalMemory& memory = environment_.machine.memory;
  workspace_ = memory.allocate(sizeof kContents, GlobalMemory::Owner::kDevice);
  std::ranges::copy(bytes_of(kContents), memory.view(workspace_, sizeof kContents).begin());
  return workspace_;
}

// A stride that shares no factor with the number of blocks visits each once, and needs no list of them.
void Grid::choose_block_order() {
  Machine& machine = environment_.machine;
  if (machine.options.seed == 0) return;
  next_block_ = machine.chance.below(unstarted_);
  do {
    block_stride_ = 1 + machine.chance.below(unstarted_);
  } while (std::gcd(block_stride_, unstarted_) != 1);
}

std::unique_ptr<Block> Grid::start_block(unsigned multiprocessor) {
  auto block = std::make_unique<Block>(environment_, next_block_, multiprocessor);
  next_block_ = (next_block_ + block_stride_) % environment_.shape.grid.volume();
  --unstarted_;
  return block;
}

bool Grid::run(uint64_t instructions) {
  Machine& machine = environment_.machine;
  for (const uint64_t end = machine.executed + instructions; !resident_.empty() && machine.executed < end;) {
    const size_t slot = machine.chance.below(resident_.size());
    const std::span<Warp> warps = resident_[slot]->warps();
    // A resident block always has a warp that can run.
    size_t turn = machine.chance.below(warps.size());
    while (!warps[turn].can_run()) turn = (turn + 1) % warps.size();
    take_turn(warps[turn]);
    if (!warps[turn].can_run()) retire_if_idle(slot);
  }
  return resident_.empty();
}

// Short turns interleave warps finely, and long ones let one get far ahead: races need both.
void Grid::take_turn(Warp& warp) {
  constexpr unsigned kTurnLengths = 10;
  Chance& chance = environment_.machine.chance;
  try {
    warp.run(1 + chance.below(uint64_t{1} << chance.below(kTurnLengths)));
  } catch (const LaneError& error) {
    fail(error.what(), warp, error.lane, warp.current_pc());
  } catch (const Error& error) {
    const LaneMask lanes = warp.executing() != 0 ? warp.executing() : warp.flow().active();
    fail(error.what(), warp, first_lane(lanes), warp.current_pc());
  }
}

void Grid::retire_if_idle(size_t slot) {
  const std::span<Warp> warps = resident_[slot]->warps();
  if (std::ranges::any_of(warps, &Warp::can_run)) return;
  // Lanes that cannot meet are the likelier cause, if other warps wait for them at a block barrier.
  for (const Warp& warp : warps) {
    const Divergence& flow = warp.flow();
    if (flow.live() == 0 || flow.active() != 0) continue;
    const unsigned lane = first_lane(flow.live());
    fail(fmt::format("deadlock: a warp sync waits for lanes {:#010x}, which wait elsewhere",
                     flow.missing_partners(lane)),
         warp, lane, flow.resume_address(lane) - kInstructionSize);
  }
  for (const Warp& warp : warps) {
    if (!warp.awaited_block_barrier) continue;
    fail(fmt::format("deadlock: block barrier {} waits for threads that have exited or wait elsewhere",
                     *warp.awaited_block_barrier),
         warp, first_lane(warp.flow().active()), warp.current_pc());
  }
  if (unstarted_ > 0) {
    resident_[slot] = start_block(resident_[slot]->multiprocessor());
  } else {
    resident_.erase(resident_.begin() + static_cast<ptrdiff_t>(slot));
  }
}

void Grid::fail(std::string_view what, const Warp& warp, unsigned lane, Address pc) const {
  const ThreadId thread{warp.block().index(), warp.index() * kWarpSize + lane};
  std::optional<cubin::CodeAddress> address;
  std::string place;
  if (const Code* code = environment_.machine.code_at(pc).get()) {
    const cubin::CodeAddress at = code->address_of(pc);
    const std::string_view section = code->cubin().sections()[at.section].name;
    place = fmt::format(" at {}+{:#x},", printable(section.substr(std::string_view(".text.").size())), at.offset);
    if (&code->cubin() == program_->cubin().get()) address = at;
  }
  device::Fault fault("{},{} block {}, thread {}", what, place, coordinates(environment_.shape.grid, thread.block),
                      coordinates(environment_.shape.block, thread.thread));
  fault.address = address;
  fault.thread = thread;
  throw fault;
}

}  // namespace warpstop::simulator
