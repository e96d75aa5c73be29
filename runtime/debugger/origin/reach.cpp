#include "runtime/debugger/origin/reach.h"

#include <algorithm>

#include "runtime/debugger/origin/tensor_map.h"
#include "runtime/device/program_records.h"

namespace warpstop::debugger {
namespace {

uint64_t end_address(device::Range range) { return range.start + range.size; }

class PointerScan {
 public:
  explicit PointerScan(const ReachSearch& search)
      : search_(search),
        candidates_(search.candidates),
        tensors_(search.target),
        records_(search.target.launch().device->records()),
        reached_(candidates_.size()),
        unread_(search.roots) {}

  std::vector<bool> run() && {
    if (candidates_.empty()) return {};
    const state::Stop& stop = search_.target.stop();
    scan(stop.parameters);
    for (const device::Range root : search_.roots) follow(root.start);  // a managed variable is in an allocation
    // The stop would keep whatever it unpacked.
    for (const uint64_t index : stop.blocks.indexes()) scan_block(stop.blocks.only(index).at(index));
    while (!unread_.empty() && !std::ranges::all_of(reached_, std::identity())) {
      const device::Range next = unread_.back();
      unread_.pop_back();
      scan_memory(next);
    }
    return std::move(reached_);
  }

 private:
  void scan(ByteView bytes) {
    const device::Range all{candidates_.front().start, end_address(candidates_.back()) - candidates_.front().start};
    host::for_each_word(bytes, [&](uint64_t word) {
      if (all.contains(word, 0)) follow(word);
    });
  }

  void scan_block(const state::Block& block) {
    const size_t threads = block.threads.size();
    std::vector<uint32_t> pairs;
    for (size_t low = 0; low + threads < block.registers.size(); ++low) {
      if (low / threads % 2 == 0) pairs.insert(pairs.end(), {block.registers[low], block.registers[low + threads]});
    }
    for (size_t high = 0; high + threads < block.stacks.size(); ++high) {
      pairs.insert(pairs.end(), {block.stacks[high + threads], block.stacks[high]});
    }
    scan(std::as_bytes(std::span(pairs)));
    for (const state::Warp& warp : block.warps) scan(std::as_bytes(std::span(warp.uniform_registers)));
    scan(block.shared);
  }

  void scan_memory(device::Range range) {
    constexpr uint64_t kPiece = 4 << 20;
    Bytes piece;
    for (uint64_t done = 0; done < range.size; done += kPiece) {
      search_.on_read();
      piece.resize(std::min(kPiece, range.size - done));
      search_.target.launch().device->read(range.start + done, piece);
      scan(piece);
    }
  }

  /// A pointer just past the end of an allocation leads into that too, unless another begins there.
  void follow(uint64_t pointer) {
    const auto after = std::ranges::upper_bound(candidates_, pointer, {}, &device::Range::start);
    if (after == candidates_.begin() || !after[-1].contains(pointer, 0)) return;
    size_t first = after - candidates_.begin() - 1, last = first;
    if (const host::Tensor* tensor = tensors_.around(pointer)) {
      while (first > 0 && end_address(candidates_[first - 1]) > tensor->range.start) --first;
      while (last + 1 < candidates_.size() && candidates_[last + 1].start < tensor->range.end()) ++last;
    } else if (!reached_[first]) {
      while (first > 0 && is_one_buffer(first - 1)) --first;
      while (last + 1 < candidates_.size() && is_one_buffer(last)) ++last;
    }
    for (size_t index = first; index <= last; ++index) {
      if (reached_[index]) continue;
      reached_[index] = true;
      unread_.push_back(candidates_[index]);
    }
  }

  /// Whether a candidate and the next may be two mappings of one buffer.
  bool is_one_buffer(size_t index) const {
    const device::Range next = candidates_[index + 1];
    return end_address(candidates_[index]) == next.start && (records_ == nullptr || records_->is_piece(next.start));
  }

  const ReachSearch& search_;
  const std::vector<device::Range>& candidates_;
  const TensorMap tensors_;
  const device::ProgramRecords* records_;
  std::vector<bool> reached_;
  std::vector<device::Range> unread_;
};

}  // namespace

std::vector<bool> ReachSearch::run() const { return PointerScan(*this).run(); }

}  // namespace warpstop::debugger
