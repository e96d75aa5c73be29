#include "runtime/expression/parameters.h"

#include <algorithm>
#include <map>

#include "runtime/expression/term.h"
#include "runtime/expression/value.h"
#include "runtime/symbols/unwind.h"
#include "support/text.h"

namespace warpstop::expression {
namespace {

using symbols::ParameterCopy;

Bytes extended_copy(const state::Stop& stop, const ParameterCopy& copy) {
  const ByteView part = ByteReader(stop.parameters, "parameters").seek(copy.offset).take(copy.size);
  uint64_t bits = Value{.bytes = {part.begin(), part.end()}}.bits();
  if (copy.is_signed) bits = sign_extended(bits, 8 * uint64_t{copy.size});
  Bytes bytes;
  for (const symbols::Piece& piece : copy.pieces) append(bytes, bytes_of(bits).subspan(bytes.size(), piece.size));
  return bytes;
}

/// Finds the copies that each saved thread has. Threads at one instruction of the kernel share the answer.
class CopyFinder {
 public:
  CopyFinder(const symbols::Symbols& symbols, const state::Stop& stop, uint32_t offset, uint32_t size)
      : symbols_(symbols), stop_(stop), offset_(offset), size_(size) {}

  /// Calls `visit(thread, the registers of its kernel's frame, copy)`.
  template <typename Visit>
  void for_each(const Visit& visit) {
    for (const auto& [index, block] : stop_.blocks) {
      for (uint32_t number = 0; number < block.threads.size(); ++number) {
        if (block.threads[number].status == state::ThreadStatus::kExited) continue;
        const ThreadId thread{index, number};
        const auto [address, registers] = kernel_frame(thread, block.threads[number].pc);
        for (const ParameterCopy& copy : copies_at(address)) visit(thread, registers, copy);
      }
    }
  }

  Error refusal() const {
    return Error(
        "The parameter is not changed: threads have read it already, and would go on with the old value. "
        "To change it, stop at {}.",
        printable(symbols_.describe(symbols_.cubin().find_symbol(stop_.kernel)->address())));
  }

 private:
  std::pair<cubin::CodeAddress, symbols::FrameRegisters> kernel_frame(ThreadId thread, cubin::CodeAddress pc) {
    if (known_.contains(pc)) return {pc, {}};
    symbols::Frame outermost = symbols::unwind(symbols_, stop_, thread).frames.back();
    return {outermost.scope.address, std::move(outermost.registers)};
  }

  const std::vector<ParameterCopy>& copies_at(cubin::CodeAddress address) {
    if (const auto known = known_.find(address); known != known_.end()) return known->second;
    std::optional<std::vector<ParameterCopy>> copies = symbols_.copies_of_parameters(address, offset_, size_);
    if (!copies) throw refusal();
    return known_[address] = std::move(*copies);
  }

  const symbols::Symbols& symbols_;
  const state::Stop& stop_;
  uint32_t offset_, size_;
  std::map<cubin::CodeAddress, std::vector<ParameterCopy>> known_;
};

}  // namespace

void assign_parameters(const symbols::Symbols& symbols, state::Stop& stop, uint32_t offset, ByteView value) {
  CopyFinder copies(symbols, stop, offset, static_cast<uint32_t>(value.size()));
  copies.for_each([&](ThreadId thread, const symbols::FrameRegisters& registers, const ParameterCopy& copy) {
    if (!registers.read(stop, thread, copy.pieces)) throw copies.refusal();
  });
  std::ranges::copy(value, stop.parameters.begin() + offset);
  copies.for_each([&](ThreadId thread, const symbols::FrameRegisters& registers, const ParameterCopy& copy) {
    registers.write(stop, thread, copy.pieces, extended_copy(stop, copy));
  });
}

}  // namespace warpstop::expression
