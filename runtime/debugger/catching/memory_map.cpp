#include "runtime/debugger/catching/memory_map.h"

#include <algorithm>

#include "instrumentation/rewrite/checks.h"
#include "runtime/debugger/catching/host_process.h"

namespace warpstop::debugger {
namespace {

/// The device heap shares no page of this size with other memory.
constexpr uint64_t kHeapPage = 64 << 10;

device::Address end_of(device::Range range) { return range.start + range.size; }

/// Where ranges share a page, or their pages a guess, the largest has it.
std::unique_ptr<rewrite::RangeTable> guesses_for(std::vector<rewrite::Bounds> ranges) {
  using rewrite::RangeTable;
  auto table = std::make_unique<RangeTable>();
  std::ranges::sort(ranges, {}, [](rewrite::Bounds bounds) { return bounds.end - bounds.start; });
  for (const rewrite::Bounds bounds : ranges) {
    const uint64_t first = bounds.start >> RangeTable::kPageBits, last = (bounds.end - 1) >> RangeTable::kPageBits;
    for (uint64_t page = first; page <= std::min(last, first + RangeTable::kGuesses); ++page) {
      table->guesses[page % RangeTable::kGuesses] = bounds;
    }
  }
  return table;
}

void note_freed(std::deque<Region>& freed, Region region) {
  constexpr size_t kMostFreed = 1024;
  region.freed = true;
  freed.push_front(region);
  if (freed.size() > kMostFreed) freed.pop_back();
}

}  // namespace

MemoryMap::MemoryMap(Target& target, DeviceMemory& memory)
    : target_(target),
      memory_(memory),
      lessons_(memory.lessons[{target.module().id(), target.launch().kernel}]),
      tensors_(target) {
  const device::Launch& launch = target.launch();
  const auto idle = std::ranges::find_if(memory.tables, [](const auto& table) { return table.use_count() == 1; });
  table_ = idle != memory.tables.end() ? *idle : memory.tables.emplace_back(std::make_shared<DeviceMemory::Table>());
  if (!table_->head) table_->head.emplace(launch.device, sizeof(rewrite::RangeTable));
  // A stop may have wound memory back, the table with it.
  if (target.execution().started()) table_->uploaded.clear();

  fixed_.push_back({{target.execution().parameter_copy(), launch.parameters.size()}, Region::Kind::kParameters});
  if (launch.shape.cooperative) fixed_.push_back({target.execution().grid_workspace(), Region::Kind::kParameters});
  for (const cubin::Variable& variable : target.stop().cubin->variables()) {
    if (const std::optional<device::Range> range = launch.module->variable(variable.symbol->name)) {
      fixed_.push_back({*range, Region::Kind::kVariable, variable.symbol->name});
    }
  }
}

std::vector<device::Range> MemoryMap::program_allocations() const {
  std::vector<device::Range> all = target_.execution().program_allocations();
  for (const auto& table : memory_.tables) {
    if (table->head) std::erase(all, table->head->range());
    if (table->ranges) std::erase(all, table->ranges->range());
  }
  return all;
}

void MemoryMap::refresh() {
  const std::vector<device::Range> before = std::exchange(memory_.allocations, program_allocations());
  for (const device::Range range : before) {
    if (!std::ranges::binary_search(memory_.allocations, range)) note_freed(memory_.freed, {range});
  }
  std::vector<Region> all = fixed_;
  for (const device::Range allocation : memory_.allocations) {
    for (const device::Range part : tensors_.undivided_parts_of(allocation)) all.push_back({part});
  }
  for (const host::Tensor& tensor : tensors_.all()) all.push_back({range_of(tensor), Region::Kind::kTensor});
  for (const auto& [start, size] : memory_.heap->live) all.push_back({{start, size}, Region::Kind::kHeapBlock});
  for (const device::Address page : memory_.heap->unseen) all.push_back({{page, kHeapPage}, Region::Kind::kHeapBlock});
  std::ranges::stable_sort(all, {}, [](const Region& region) { return region.range.start; });
  regions_.clear();
  for (const Region& region : all) {
    if (region.range.size == 0) continue;
    if (regions_.empty() || region.range.start >= end_of(regions_.back().range)) {
      regions_.push_back(region);
    } else {
      device::Range& last = regions_.back().range;
      last.size = std::max(end_of(last), end_of(region.range)) - last.start;
    }
  }
  unknown_page_.reset();
}

void MemoryMap::upload() {
  std::vector<rewrite::Bounds> all{{}};
  for (const Region& region : regions_) all.push_back({region.range.start, end_of(region.range)});
  if (all == table_->uploaded) return;
  const std::shared_ptr<device::Device>& device = target_.launch().device;
  const ByteView bytes = std::as_bytes(std::span(all));
  if (!table_->ranges || table_->ranges->range().size < bytes.size()) {
    table_->ranges.emplace(device, round_up(2 * bytes.size(), 4096));
  }
  const auto head = guesses_for({all.begin() + 1, all.end()});
  head->ranges = table_->ranges->start();
  head->count = all.size();
  device->write(head->ranges, bytes);
  device->write(table(), bytes_of(*head));
  table_->uploaded = std::move(all);
}

const Region* MemoryMap::overlapping(device::Range range) const {
  const auto after =
      std::ranges::lower_bound(regions_, end_of(range), {}, [](const Region& region) { return region.range.start; });
  return after != regions_.begin() && end_of(after[-1].range) > range.start ? &after[-1] : nullptr;
}

/// The driver may answer with the arena that a known allocation was cut from, or with one of the debugger's buffers.
void MemoryMap::learn(device::Address address) {
  constexpr unsigned kPageBits = 8;  // no allocation is aligned to less
  if (unknown_page_ == address >> kPageBits) return;
  device::Device& device = *target_.launch().device;
  const std::optional<device::Range> range = device.find_allocation(address);
  if (!range || overlapping(*range) != nullptr || std::ranges::count(device.allocations(), *range) != 0) {
    if (!may_be_unseen_block(address)) {
      unknown_page_ = address >> kPageBits;
      return;
    }
    memory_.heap->unseen.insert(address - address % kHeapPage);
    memory_.heap_watch->admit_doubt();
  } else {
    fixed_.push_back({*range});
  }
  refresh();
}

/// Where the heap is cannot be asked, so an address is in doubt unless it is known to be elsewhere.
bool MemoryMap::may_be_unseen_block(device::Address address) {
  constexpr uint64_t kLowestHeap = uint64_t{1} << 32, kAddressLimit = uint64_t{1} << 57;
  const state::Windows& windows = target_.stop().windows;
  const auto is_near = [&](uint64_t window) {
    return address + kHeapPage - window < state::Windows::kSize + 2 * kHeapPage;
  };
  if (address < kLowestHeap || address >= kAddressLimit || is_near(windows.shared) || is_near(windows.local))
    return false;
  const Region* neighbour = overlapping({address - address % kHeapPage, kHeapPage});
  if (neighbour != nullptr && neighbour->kind != Region::Kind::kHeapBlock) return false;
  constexpr uint64_t kBlockAlignment = 16;
  if (overlapping({address - address % kBlockAlignment, kBlockAlignment}) != nullptr) return false;
  if (!heap_in_doubt_) heap_in_doubt_ = memory_.heap_watch->may_have_missed_blocks();
  return *heap_in_doubt_ && (target_.launch().device->records() == nullptr || !host_memory_at(address));
}

bool MemoryMap::allows(const ThreadAccess& access) {
  if (!access.is_aligned()) return false;
  const uint64_t last = access.address + access.used - 1;
  if (access.space == expression::Space::kShared) {
    const rewrite::SharedBounds bounds = rewrite::shared_bounds(target_.code());
    return last >= bounds.start && last < bounds.end;
  }
  if (access.space == expression::Space::kLocal) {
    const state::Stop& stop = target_.stop();
    return last >= access.stack_pointer(stop) && last < stop.windows.stack_top;
  }
  return allows_global(last);
}

bool MemoryMap::allows_global(device::Address address) {
  if (overlapping({address, 1}) == nullptr) learn(address);
  const Region* holder = overlapping({address, 1});
  if (holder == nullptr) return false;
  const device::ProgramRecords* records = target_.launch().device->records();
  if (records != nullptr && records->tensors().any() && !lessons_.needs_all_tensors &&
      (!is_named_by_parameters(target_.launch(), holder->range) ||
       (holder->kind != Region::Kind::kTensor && records->tensors().is_in_segment(address)))) {
    revise_lessons().needs_all_tensors = true;
  }
  return true;
}

std::optional<Region> MemoryMap::nearest(device::Address address) const {
  if (const Region* holder = overlapping({address, 1})) return *holder;
  for (const std::deque<Region>* freed : {&memory_.heap->freed, &memory_.freed}) {
    const auto found =
        std::ranges::find_if(*freed, [&](const Region& region) { return region.range.contains(address); });
    if (found != freed->end()) return *found;
  }
  std::optional<Region> best;
  // Tensors lie close together, and the kernel most likely means one that it was given.
  const bool has_named = std::ranges::any_of(tensors_.all(), [&](const host::Tensor& each) {
    return is_named_by_parameters(target_.launch(), range_of(each));
  });
  const auto distance = [&](const Region& region) {
    return address < region.range.start ? region.range.start - address : address - end_of(region.range);
  };
  for (const Region& region : regions_) {
    if (has_named && !is_named_by_parameters(target_.launch(), region.range)) continue;
    // The copy of the parameters lies among the program's allocations, but few kernels ever point at it.
    if (region.kind != Region::Kind::kParameters && (!best || distance(region) < distance(*best))) best = region;
  }
  return best;
}

std::optional<Region> MemoryMap::live_region_at(device::Address address) const {
  const Region* holder = overlapping({address, 1});
  return holder != nullptr ? std::optional(*holder) : std::nullopt;
}

std::optional<device::Range> MemoryMap::whole_allocation_from(device::Address start) const {
  constexpr uint64_t kMappingGranule = 2 << 20;
  if (const host::Tensor* tensor = tensors_.around(start)) {
    return tensor->range.start == start ? std::optional(range_of(*tensor)) : std::nullopt;
  }
  const auto found = std::ranges::lower_bound(memory_.allocations, start, {}, &device::Range::start);
  if (found == memory_.allocations.end() || found->start != start) return std::nullopt;
  const device::ProgramRecords* records = target_.launch().device->records();
  const bool is_piece = records != nullptr ? records->is_piece(start) : found->size % kMappingGranule == 0;
  return is_piece ? std::nullopt : std::optional(*found);
}

Lessons& MemoryMap::revise_lessons() {
  revised_ = true;
  return lessons_;
}

void MemoryMap::malloc_called(ThreadId thread, uint64_t size) { memory_.requests[{target_.number(), thread}] = size; }

void MemoryMap::malloc_returned(ThreadId thread, device::Address block) {
  const auto request = memory_.requests.extract({target_.number(), thread});
  if (request && block != 0) memory_.heap->live[block] = request.mapped();
}

void MemoryMap::free_called(device::Address block) {
  if (const auto gone = memory_.heap->live.extract(block))
    note_freed(memory_.heap->freed, {{block, gone.mapped()}, Region::Kind::kHeapBlock});
}

}  // namespace warpstop::debugger
