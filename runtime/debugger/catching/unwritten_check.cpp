#include <algorithm>

#include "runtime/debugger/catching/check.h"
#include "runtime/debugger/catching/check_memory.h"
#include "runtime/debugger/catching/global_cells.h"
#include "runtime/debugger/catching/own_frame.h"
#include "runtime/debugger/catching/thread_access.h"
#include "runtime/debugger/origin/host_frames.h"
#include "runtime/debugger/origin/tensor_map.h"
#include "runtime/expression/thread_view.h"

namespace warpstop::debugger {
namespace {

using rewrite::WrittenCells;
using Gap = device::WriteLog::Gap;

std::string_view loads_hidden_by(Gap gap) {
  switch (gap) {
    case Gap::kOlder: return "loads of memory that is older than the catchpoint";
    case Gap::kNotPlain: return "loads of managed, pinned or mapped memory";
    case Gap::kExported: return "loads of memory that other processes or devices can write";
    case Gap::kKernel: return "loads of memory that an unchecked kernel may have written";
    case Gap::kGraph: return "loads of memory that a CUDA graph may have written";
    case Gap::kUnknownCopy: return "loads of memory that a copy of unknown extent may have written";
    default: return "loads of memory whose record could not be kept";
  }
}

bool is_library_kernel(const Target& target) {
  const auto is_its_start = [&](const char* start) { return target.launch().kernel.starts_with(start); };
  return std::ranges::any_of(std::array{"_ZN3cub", "_ZN6thrust", "_ZN2at6native", "_ZN7cutlass"}, is_its_start) ||
         (target.origin && is_in_kernel_library(target.origin->stack));
}

/// Without lines, only the libraries' own kernels can be told.
rewrite::UnwrittenScope::Author author_at(Target& target, uint32_t offset, bool in_library_kernel) {
  using enum rewrite::UnwrittenScope::Author;
  const std::vector<symbols::SourceFrame> frames = target.symbols().frames_at(target.code().address_at(offset));
  if (frames.empty() || !frames.front().line) return in_library_kernel ? kLibrary : kProgram;
  const std::string& path = frames.front().line->file.path;
  if (path.find("/cub/") != std::string::npos || path.find("/include/cutlass/") != std::string::npos) return kLibrary;
  return is_cudas_own(frames.front()) ? kToolkit : kProgram;
}

class UnwrittenCheck : public Check {
 public:
  UnwrittenCheck(Target& target, CheckMemory& records, WrittenMemory& written)
      : target_(target), records_(records), written_(written) {
    const device::Launch& launch = target.launch();
    // With no program, all global memory is that of the arguments or of a snapshot, and has been given its values.
    rewrite::UnwrittenSites found = rewrite::find_unwritten_sites(
        target.code(), {records.first_word(), launch.device->has_program() && written.log.following(), !records.late(),
                        launch.module->resident_blocks(launch.kernel, launch.shape), launch.device->stack_limit(),
                        [&, in_library = is_library_kernel(target)](uint32_t offset) {
                          return author_at(target, offset, in_library);
                        }});
    cells_ = found.cells;
    reads_ = std::move(found.sites);
    hooks = std::move(found.stores);
    unchecked = std::move(found.unchecked);
    for (rewrite::UnwrittenRead& read : reads_) sites.push_back({read.site.offset, std::move(read.fails)});
    if (records.empty()) allocate_cells();
    if (!cells_.global) return;
    update_global();
    name_gaps();
  }

  void prepare() override {
    if (!cells_.global) return;
    update_global();
    written_.note_followed(target_);
  }

  void begin() override {
    if (cells_.global) written_meanwhile_ = update_global();
  }

  /// A copy in another stream may have written it while the kernel ran.
  bool confirms(size_t site, ThreadId thread, expression::Spaces& spaces) override {
    const ThreadAccess access(target_, reads_[site].site, thread, spaces);
    if (access.space != expression::Space::kGlobal) return true;
    return cell_of(access) && std::ranges::none_of(written_meanwhile_, [&](device::Range range) {
             return range.start < access.address + access.form.size && access.address < range.start + range.size;
           });
  }

  Finding describe(size_t site, ThreadId thread, expression::Spaces& spaces) override {
    ThreadAccess access(target_, reads_[site].site, thread, spaces);
    access.used = access.form.size;
    Finding finding = access.finding(api::CatchKind::kUnwritten);
    const device::Range missing = missing_part(reads_[site], access, spaces);
    const auto [start, name] = holder_of(access, finding);
    finding.element = (missing.start - start) / missing.size;
    finding.message =
        fmt::format("Lane {} reads unwritten memory: {} at {:#x}. Nothing has written {}-byte slot {} of {}.",
                    thread.lane(), access.text(), access.address, missing.size, *finding.element, name);
    return finding;
  }

  std::optional<rewrite::GuardedSite> when_suppressed(size_t site) override {
    const rewrite::UnwrittenRead& read = reads_[site];
    return read.marks ? std::optional(rewrite::GuardedSite{read.site.offset, read.marks}) : std::nullopt;
  }

 private:
  void allocate_cells() {
    const uint64_t slots = std::min<uint64_t>(cells_.slots, target_.launch().shape.grid.volume());
    const uint64_t shared = slots * cells_.shared_cells() * sizeof(WrittenCells::Cell);
    const uint64_t local = slots * cells_.local_cells() * sizeof(WrittenCells::Cell);
    if (shared + local == 0) return;
    records_.words[WrittenCells::kSharedCells] = records_.allocate(shared + local);
    records_.words[WrittenCells::kLocalCells] = records_.words[WrittenCells::kSharedCells] + shared;
  }

  std::vector<device::Range> update_global() {
    GlobalCells& cells = written_.cells_for(target_);
    records_.words[WrittenCells::kPages] = cells.table();
    return cells.update(target_, written_.log, written_.moment_of(target_));
  }

  std::optional<device::Range> allocation_around(device::Address address) const {
    if (!allocations_) allocations_ = target_.execution().program_allocations();
    const auto after = std::ranges::upper_bound(*allocations_, address, {}, &device::Range::start);
    return after != allocations_->begin() && after[-1].contains(address) ? std::optional(after[-1]) : std::nullopt;
  }

  /// Tells of the memory that counts as written only for want of knowing, if a parameter points into it.
  void name_gaps() {
    std::vector<uint32_t> loads;
    for (const rewrite::UnwrittenRead& read : reads_) {
      if (!read.site.access.is_narrow()) loads.push_back(read.site.offset);
    }
    ByteReader parameters(target_.launch().parameters, "parameters");
    for (size_t left = target_.launch().parameters.size() / sizeof(uint64_t); left > 0 && !loads.empty(); --left) {
      const auto address = parameters.read<uint64_t>();
      std::optional<Gap> gap = written_.log.gap_at(address, written_.moment_of(target_));
      if (!gap && written_.log.misses_allocations() && allocation_around(address)) gap = Gap::kOlder;
      if (gap && gap != Gap::kNone) unchecked[loads_hidden_by(*gap)] = loads;
    }
  }

  uint64_t slot_of(ThreadId thread) const { return thread.block % cells_.slots; }

  std::optional<device::Address> cell_of(const ThreadAccess& access) {
    if (access.space == expression::Space::kGlobal) return written_.cells_for(target_).cell_of(access.address);
    if (access.space == expression::Space::kShared) {
      const uint64_t index = slot_of(access.thread) * cells_.shared_cells() +
                             (access.address - cells_.shared_start) / WrittenCells::kCovered;
      return records_.words[WrittenCells::kSharedCells] + index * sizeof(WrittenCells::Cell);
    }
    const uint64_t row =
        (slot_of(access.thread) * cells_.stack_span + access.address % cells_.stack_span) / WrittenCells::kCovered;
    return records_.words[WrittenCells::kLocalCells] +
           (row * cells_.threads + access.thread.thread) * sizeof(WrittenCells::Cell);
  }

  /// Of a load that finds some of its words written, the first that it needs and lacks. Else all of it.
  device::Range missing_part(const rewrite::UnwrittenRead& read, const ThreadAccess& access,
                             expression::Spaces& spaces) {
    const device::Range whole{access.address, access.form.size};
    if (read.needs_word.size() < 2) return whole;
    WrittenCells::Cell cell = 0;
    target_.launch().device->read(cell_of(access).value(), writable_bytes_of(cell));
    if (access.space != expression::Space::kGlobal &&
        cell >> WrittenCells::kCovered < access.thread.block / cells_.slots)
      return whole;
    cell = cell >> access.address % WrittenCells::kCovered & ((1U << access.form.size) - 1);
    const symbols::FrameRegisters registers;
    const expression::ThreadView view{spaces, access.thread, registers};
    for (size_t word = 0; cell != 0 && word < read.needs_word.size(); ++word) {
      if ((cell >> 4 * word & 0xf) == 0 && view.compute(read.needs_word[word]) != 0)
        return {access.address + 4 * word, 4};
    }
    return whole;
  }

  /// Where the memory that an access is in starts, and its name.
  std::pair<uint64_t, std::string> holder_of(const ThreadAccess& access, Finding& finding) const {
    if (access.space == expression::Space::kShared) return {cells_.shared_start, "the block's shared memory"};
    if (access.space == expression::Space::kLocal) {
      const auto& memory = target_.stop().blocks.memory(access.thread.block);
      const uint32_t bottom = memory.reg(access.thread.thread, sass::kStackPointer.number);
      return {std::min<uint64_t>(bottom, access.address), "the thread's stack, counted from its stack pointer"};
    }
    if (const TensorMap tensors(target_); const host::Tensor* tensor = tensors.around(access.address)) {
      finding.nearest = {{tensor->range.start}, tensor->range.size};
      relate_tensor(finding, *tensor);
      return {tensor->range.start, fmt::format("the {}-byte tensor at {:#x}", tensor->range.size, tensor->range.start)};
    }
    allocations_.reset();
    const std::optional<device::Range> range = allocation_around(access.address);
    if (!range) return {0, "global memory"};
    finding.nearest = {{range->start}, range->size};
    return {range->start, fmt::format("the {}-byte allocation at {:#x}", range->size, range->start)};
  }

  Target& target_;
  CheckMemory& records_;
  WrittenMemory& written_;
  WrittenCells cells_;
  std::vector<rewrite::UnwrittenRead> reads_;
  std::vector<device::Range> written_meanwhile_;
  mutable std::optional<std::vector<device::Range>> allocations_;
};

}  // namespace

std::unique_ptr<Check> make_unwritten_check(Target& target, CheckMemory& records, WrittenMemory& written) {
  return std::make_unique<UnwrittenCheck>(target, records, written);
}

}  // namespace warpstop::debugger
