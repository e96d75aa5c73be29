// Loads, stores and transposes of 8 by 8 matrices of 16-bit elements, each of which fills one register of a warp.

#include <cstring>

#include "runtime/simulator/instructions/addressing.h"
#include "runtime/simulator/instructions/fragment.h"

namespace warpstop::simulator {
namespace {

constexpr unsigned kMatrixRows = 8, kMatrixRowBytes = 16, kWordsPerMatrixRow = kMatrixRowBytes / 4;

Words transposed(const Words& matrix) {
  using Halves = std::array<std::array<uint16_t, kMatrixRows>, kMatrixRows>;
  const auto from = std::bit_cast<Halves>(matrix);
  Halves to;
  for (unsigned row = 0; row < kMatrixRows; ++row) {
    for (unsigned column = 0; column < kMatrixRows; ++column) to[row][column] = from[column][row];
  }
  return std::bit_cast<Words>(to);
}

/// Each of the first lanes gives the address of one row in shared memory. The other lanes' addresses are not used.
struct MatrixAccess {
  MatrixAccess(Decoder& d, Field uniform)
      : operand(d, Space::kShared, {.uniform = uniform, .allows_scale = false}),
        count(1U << d.choice(kMatrixCount, 3)),
        transposes(d.bit(kTransposes)) {}

  /// Calls `move(memory, registers)` for each row.
  template <typename F>
  void for_each_row(Warp& warp, Payload& matrices, const char* access, F move) const {
    require_whole_warp(warp);
    const DoubleWords addresses = operand.addresses(warp);
    for (unsigned lane = 0; lane < count * kMatrixRows; ++lane) {
      move(warp.locate(Space::kShared, lane, addresses[lane], kMatrixRowBytes, access),
           &matrices[lane / kMatrixRows][lane % kMatrixRows * kWordsPerMatrixRow]);
    }
  }
  Words oriented(const Words& matrix) const { return transposes ? transposed(matrix) : matrix; }

  MemoryOperand operand;
  unsigned count;
  bool transposes;
};

Action ldsm(Decoder& d) {
  const MatrixAccess access(d, kRb);
  return [=, to = d.destination(access.count)](Warp& warp) {
    Payload matrices;
    access.for_each_row(warp, matrices, "load",
                        [](const std::byte* memory, uint32_t* row) { std::memcpy(row, memory, kMatrixRowBytes); });
    for (unsigned i = 0; i < access.count; ++i) warp.write(to + i, access.oriented(matrices[i]));
  };
}

Action stsm(Decoder& d) {
  const MatrixAccess access(d, kRc);
  return [=, first = d.register_at(kRb, access.count)](Warp& warp) {
    Payload matrices;
    Source from = first;
    for (unsigned i = 0; i < access.count; ++i) {
      matrices[i] = access.oriented(warp.read(from));
      if (from.file == File::kRegister) ++from.index;
    }
    access.for_each_row(warp, matrices, "store",
                        [](std::byte* memory, const uint32_t* row) { std::memcpy(memory, row, kMatrixRowBytes); });
  };
}

Action movm(Decoder& d) {
  return [from = d.a(), to = d.destination()](Warp& warp) {
    require_whole_warp(warp);
    warp.write(to, transposed(warp.read(from)));
  };
}

constexpr Opcode kMatrixMoveOpcodes[] = {
    {0x83b, "LDSM", ldsm, Queue::kShared},
    row(0x844, "STSM", stsm, Queue::kShared).on(90),
    {0x23a, "MOVM", movm, Queue::kShared},
};

}  // namespace

std::span<const Opcode> matrix_move_opcodes() { return kMatrixMoveOpcodes; }

}  // namespace warpstop::simulator
