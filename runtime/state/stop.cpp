#include "runtime/state/stop.h"

#include <algorithm>

#include "support/error.h"

namespace warpstop::state {
namespace {

template <typename Blocks>
auto& saved_block(Blocks& blocks, uint64_t index) {
  const auto found = blocks.find(index);
  if (found == blocks.end()) throw Error("the block has no saved state: it has finished or not started");
  return found->second;
}

void check_local(const Block& block, uint32_t thread, uint64_t top, uint64_t address, uint64_t size) {
  const uint64_t capacity = 4 * (block.stacks.size() / block.threads.size());
  const uint64_t bottom = std::max<uint64_t>(block.reg(thread, 1), top - std::min(top, capacity));
  if (address < bottom || address > top || size > top - address) {
    throw Error("local address {:#x} is outside the thread's stack", address);
  }
}

/// The position of a local address among the bytes of Block::stacks.
size_t stack_byte(const Block& block, uint32_t thread, uint64_t top, uint64_t address) {
  const uint64_t word = (top - 1 - address) / 4;
  return 4 * (word * block.threads.size() + thread) + address % 4;
}

void check_shared(const Block& block, uint64_t address, uint64_t size) {
  if (address > block.shared.size() || size > block.shared.size() - address) {
    throw Error("shared address {:#x} is outside the block's {} bytes", address, block.shared.size());
  }
}

/// In a cluster, the bits above the window's size hold the rank of the block that is meant.
std::pair<uint64_t, uint64_t> locate_shared(const LaunchShape& shape, uint64_t block, uint64_t address) {
  const uint64_t rank = address / Windows::kSize;
  if (shape.cluster.volume() == 1 || rank >= shape.cluster.volume()) return {block, address};
  return {shape.block_in_cluster(block, rank), address % Windows::kSize};
}

}  // namespace

BlockStatus Stop::block_status(uint64_t block) const {
  if (blocks.contains(block)) return BlockStatus::kSaved;
  return started.at(block) ? BlockStatus::kFinished : BlockStatus::kNotStarted;
}

const Thread* Stop::find_thread(ThreadId id) const {
  const auto block = blocks.find(id.block);
  if (block == blocks.end() || id.thread >= block->second.threads.size()) return nullptr;
  const Thread& thread = block->second.threads[id.thread];
  return thread.status == ThreadStatus::kExited ? nullptr : &thread;
}

std::optional<cubin::CodeAddress> Stop::return_address(uint64_t value) const {
  auto after = code_layout.upper_bound(static_cast<uint32_t>(value));
  if (value > UINT32_MAX || after == code_layout.begin()) return std::nullopt;
  const auto& [start, section] = *--after;
  if (value - start >= cubin->sections()[section.section].data.size()) return std::nullopt;
  return section + static_cast<int64_t>(value - start);
}

void Stop::read_local(ThreadId id, uint64_t address, std::span<std::byte> to) const {
  const Block& block = saved_block(blocks, id.block);
  check_local(block, id.thread, windows.stack_top, address, to.size());
  const ByteView stacks = std::as_bytes(std::span(block.stacks));
  for (size_t i = 0; i < to.size(); ++i) to[i] = stacks[stack_byte(block, id.thread, windows.stack_top, address + i)];
}

void Stop::write_local(ThreadId id, uint64_t address, ByteView from) {
  Block& block = saved_block(blocks, id.block);
  check_local(block, id.thread, windows.stack_top, address, from.size());
  const std::span<std::byte> stacks = std::as_writable_bytes(std::span(block.stacks));
  for (size_t i = 0; i < from.size(); ++i)
    stacks[stack_byte(block, id.thread, windows.stack_top, address + i)] = from[i];
}

void Stop::read_shared(uint64_t block, uint64_t address, std::span<std::byte> to) const {
  const auto [owner, offset] = locate_shared(shape, block, address);
  const Block& saved = saved_block(blocks, owner);
  check_shared(saved, offset, to.size());
  std::copy_n(saved.shared.data() + offset, to.size(), to.data());
}

void Stop::write_shared(uint64_t block, uint64_t address, ByteView from) {
  const auto [owner, offset] = locate_shared(shape, block, address);
  Block& saved = saved_block(blocks, owner);
  check_shared(saved, offset, from.size());
  std::ranges::copy(from, saved.shared.data() + offset);
}

}  // namespace warpstop::state
