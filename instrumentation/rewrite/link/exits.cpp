#include <algorithm>

#include "instrumentation/rewrite/link/analysis.h"
#include "instrumentation/sass/decode.h"
#include "instrumentation/sass/quick.h"

namespace warpstop::rewrite {
namespace {

using namespace sass;

/// Whether an instruction may continue anywhere, or may write to shared memory at any later time.
bool is_opaque(Instruction instruction) {
  const Kind kind = kind_of(instruction);
  return is_call(instruction) || is_async_copy(instruction) || kind == Kind::kIndirectBranch || kind == Kind::kReturn;
}

/// Returns the instructions that a thread may execute next. An unconditional block barrier has none here.
std::vector<KernelOffset> successors(const LinkedKernel& linked, KernelOffset offset) {
  const Instruction instruction = linked.at(offset);
  const Kind kind = kind_of(instruction);
  if (kind == Kind::kBlockBarrier && guard_of(instruction) == PT) return {};
  std::vector<KernelOffset> next;
  if (kind == Kind::kBranch || kind == Kind::kCollective)
    next.push_back(target_of(*linked.architecture, instruction, offset));
  if ((kind != Kind::kBranch && kind != Kind::kExit) || is_conditional(instruction))
    next.push_back(offset + kInstructionSize);
  return next;
}

}  // namespace

std::set<KernelOffset> exits_after_shared_writes(const LinkedKernel& linked) {
  std::vector<KernelOffset> pending;
  for (KernelOffset offset = 0; offset < linked.size(); offset += kInstructionSize) {
    if (may_write_shared(linked.at(offset))) pending.push_back(offset);
  }
  const bool everywhere = std::ranges::any_of(linked.code, is_opaque);
  std::vector<bool> reached(linked.code.size(), everywhere);
  while (!pending.empty()) {
    const KernelOffset offset = pending.back();
    pending.pop_back();
    if (offset >= linked.size() || reached[offset / kInstructionSize]) continue;
    reached[offset / kInstructionSize] = true;
    std::ranges::copy(successors(linked, offset), std::back_inserter(pending));
  }
  std::set<KernelOffset> exits;
  for (KernelOffset offset = 0; offset < linked.size(); offset += kInstructionSize) {
    if (reached[offset / kInstructionSize] && kind_of(linked.at(offset)) == Kind::kExit) exits.insert(offset);
  }
  return exits;
}

}  // namespace warpstop::rewrite
