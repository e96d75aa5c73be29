#include "instrumentation/sass/latency.h"

#include <algorithm>
#include <array>
#include <set>

#include "instrumentation/sass/decode.h"
#include "instrumentation/sass/encoding.h"

namespace warpstop::sass {
namespace {

enum class Latency : uint8_t {
  kUnknown,
  kFixed,
  kNoResult,
  kAwaited,  ///< variable, and a site has its own way to wait: a dummy in the same queue, or a span
  kVariable,
  kVariablePredicate,  ///< the same, with a result even if the destination is RZ
  // These are fixed for some cards and forms, and else variable.
  kOfDoublesOrHalves,
  kOfMatrices,
};

struct LatencyRow {
  unsigned first, last;  ///< operations
  Latency latency;
};

constexpr LatencyRow kLatencies[] = {
    {0x001, 0x00c, Latency::kFixed},              // moves, selections and comparisons
    {0x00f, 0x017, Latency::kFixed},              // integers
    {0x019, 0x027, Latency::kFixed},              // shifts, predicates, floats and products
    {0x028, 0x02b, Latency::kOfDoublesOrHalves},  // DMUL to DFMA
    {0x02d, 0x02f, Latency::kFixed},              // PREEXIT, ACQBULK, ELECT
    {0x030, 0x034, Latency::kOfDoublesOrHalves},  // HADD2 to HSETP2
    {0x035, 0x036, Latency::kFixed},              // HFMA2.MMA or IADD; VIADD
    {0x037, 0x037, Latency::kOfMatrices},         // IMMA
    {0x038, 0x039, Latency::kFixed},              // I2I, I2IP
    {0x03a, 0x03a, Latency::kVariable},           // MOVM
    {0x03b, 0x03b, Latency::kAwaited},            // LDSM
    {0x03c, 0x03d, Latency::kOfMatrices},         // HMMA, BMMA
    {0x03e, 0x03e, Latency::kFixed},              // F2FP
    {0x03f, 0x03f, Latency::kVariable},           // DMMA
    {0x040, 0x040, Latency::kFixed},              // HMNMX2
    {0x043, 0x043, Latency::kFixed},              // F2IP
    {0x044, 0x044, Latency::kNoResult},           // STSM
    {0x045, 0x04b, Latency::kFixed},              // I2FP, minima and maxima, pairs of floats
    {0x04d, 0x05e, Latency::kFixed},              // sm_120's uniform floats and conversions
    {0x076, 0x076, Latency::kFixed},              // FMNMX3
    {0x077, 0x077, Latency::kNoResult},           // ACQSHMINIT
    {0x07a, 0x07a, Latency::kOfMatrices},         // QMMA
    {0x07b, 0x07d, Latency::kFixed},              // QFMA4, QMUL4, QADD4
    {0x07f, 0x07f, Latency::kOfMatrices},         // OMMA
    {0x082, 0x087, Latency::kFixed},              // from here on, the uniform datapath: moves,
    {0x08c, 0x08c, Latency::kFixed},              // UISETP,
    {0x090, 0x092, Latency::kFixed},              // sums and logic,
    {0x096, 0x097, Latency::kFixed},              // UPRMT, UIADD3.64,
    {0x099, 0x09f, Latency::kFixed},              // shifts and predicates,
    {0x0a4, 0x0a6, Latency::kFixed},              // UIMAD,
    {0x0b8, 0x0bf, Latency::kFixed},              // ULDC and bit counts,
    {0x0ca, 0x0cc, Latency::kFixed},              // R2UR from sm_90 on, CS2UR, CREDUX
    {0x100, 0x102, Latency::kAwaited},            // FLO, BREV, FCHK
    {0x104, 0x109, Latency::kAwaited},            // conversions, MUFU, POPC
    {0x110, 0x113, Latency::kVariable},           // conversions of 64 bits
    {0x118, 0x118, Latency::kNoResult},           // NOP
    {0x119, 0x119, Latency::kVariable},           // S2R
    {0x11a, 0x11b, Latency::kNoResult},           // DEPBAR, ENDCOLLECTIVE
    {0x11c, 0x11c, Latency::kVariablePredicate},  // B2R
    {0x11d, 0x11d, Latency::kNoResult},           // BAR
    {0x13f, 0x140, Latency::kNoResult},           // CCTL
    {0x141, 0x154, Latency::kFixed},              // the branch unit, of which kind_of() knows more,
    {0x155, 0x155, Latency::kVariable},           // but for BMOV
    {0x156, 0x15f, Latency::kNoResult},           // the rest of it
    {0x160, 0x171, Latency::kAwaited},            // textures
    {0x17e, 0x17e, Latency::kVariable},           // LDG.256
    {0x17f, 0x17f, Latency::kNoResult},           // STG.256
    {0x180, 0x181, Latency::kVariable},           // LD, LDG
    {0x182, 0x182, Latency::kAwaited},            // LDC
    {0x183, 0x183, Latency::kVariable},           // LDL
    {0x184, 0x184, Latency::kAwaited},            // LDS
    {0x185, 0x188, Latency::kNoResult},           // stores
    {0x189, 0x189, Latency::kAwaited},            // SHFL
    {0x18a, 0x18b, Latency::kVariable},           // ATOM
    {0x18c, 0x18c, Latency::kAwaited},            // ATOMS
    {0x18d, 0x18d, Latency::kVariablePredicate},  // ATOMS.CAS
    {0x18e, 0x192, Latency::kNoResult},           // RED, cache control, MEMBAR
    {0x193, 0x19a, Latency::kAwaited},            // atomics and loads on surfaces
    {0x19b, 0x1a0, Latency::kNoResult},           // stores and reductions on them
    {0x1a1, 0x1a1, Latency::kVariablePredicate},  // MATCH
    {0x1a2, 0x1a3, Latency::kVariable},           // atomics on floats
    {0x1a5, 0x1a5, Latency::kVariable},           // LDGMC
    {0x1a6, 0x1a6, Latency::kNoResult},           // REDG
    {0x1a7, 0x1a9, Latency::kVariable},           // SYNCS, ATOMG
    {0x1aa, 0x1aa, Latency::kVariablePredicate},  // QSPC
    {0x1ab, 0x1ab, Latency::kNoResult},           // ERRBAR
    {0x1ac, 0x1ac, Latency::kVariable},           // LDCU
    {0x1ae, 0x1b0, Latency::kNoResult},           // LDGSTS, LDGDEPBAR, ARRIVES
    {0x1b1, 0x1b3, Latency::kVariable},           // SYNCS, SUQUERY
    {0x1b4, 0x1be, Latency::kNoResult},           // bulk copies, STAS, REDAS
    {0x1c2, 0x1c4, Latency::kVariable},           // R2UR before sm_90, S2UR, REDUX
    {0x1c5, 0x1c7, Latency::kNoResult},           // WARPGROUP, FENCE, the cluster's barrier
    {0x1c8, 0x1c8, Latency::kVariable},           // USETMAXREG
    {0x1c9, 0x1c9, Latency::kNoResult},           // USETSHMSZ
    {0x1cb, 0x1cb, Latency::kNoResult},           // UMEMSETS
    {0x1f0, 0x1f3, Latency::kAwaited},            // wgmma
};

Latency latency_of(Instruction instruction) {
  constexpr std::array kSyncsWithNoResult{0x3a7U, 0x3b2U, 0x9b1U, 0x9b2U};
  if (std::ranges::count(kSyncsWithNoResult, opcode_of(instruction)) != 0) return Latency::kNoResult;
  const unsigned operation = operation_of(instruction);
  const LatencyRow* row = std::ranges::lower_bound(kLatencies, operation, {}, &LatencyRow::last);
  return row != std::end(kLatencies) && row->first <= operation ? row->latency : Latency::kUnknown;
}

bool is_queued_product(const Architecture& architecture, Instruction instruction) {
  constexpr unsigned kHmma884 = 0x236, kImma = 0x237;  // after Turing, the first is VIADD
  if (opcode_of(instruction) == kImma && architecture.integer_products_are_tracked) return true;
  return architecture.halves_are_tracked &&
         (opcode_of(instruction) == kHmma884 || latency_of(instruction) == Latency::kOfMatrices);
}

/// `tracked` are the operations to which the compiler gave a scoreboard somewhere in the same code.
bool needs_scoreboard(const Architecture& architecture, Instruction instruction, const std::set<unsigned>& tracked) {
  if (is_queued_product(architecture, instruction)) return true;
  switch (latency_of(instruction)) {
    case Latency::kVariable: return instruction.get(field::kDestination) != RZ.number;
    case Latency::kVariablePredicate: return true;
    case Latency::kOfDoublesOrHalves:
    case Latency::kOfMatrices: return tracked.contains(operation_of(instruction));
    default: return false;
  }
}

}  // namespace

bool has_known_latency(Instruction instruction) {
  return has_write_scoreboard(instruction) || latency_of(instruction) != Latency::kUnknown;
}

void track_variable_latencies(const Architecture& architecture, std::span<Instruction> code, unsigned scoreboard) {
  std::set<unsigned> tracked;
  for (const Instruction instruction : code) {
    if (has_write_scoreboard(instruction)) tracked.insert(operation_of(instruction));
  }
  for (Instruction& instruction : code) {
    if (has_write_scoreboard(instruction) || untracked_queue(architecture, instruction)) continue;
    if (!needs_scoreboard(architecture, instruction, tracked)) continue;
    instruction.set(field::kWriteScoreboard, scoreboard);
    // A scoreboard goes up one cycle after its instruction issues.
    if (instruction.get(field::kStall) == 1) instruction.set(field::kStall, 2);
  }
}

}  // namespace warpstop::sass
