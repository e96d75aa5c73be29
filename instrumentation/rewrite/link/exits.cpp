#include "instrumentation/rewrite/link/exits.h"

#include <algorithm>

#include "instrumentation/sass/decode.h"
#include "instrumentation/sass/quick.h"

namespace warpstop::rewrite {
namespace {

using namespace sass;

/// Whether it may go on anywhere, or write at any later time.
bool is_opaque(Instruction instruction) {
  const Kind kind = kind_of(instruction);
  return is_call(instruction) || is_async_copy(instruction) || kind == Kind::kIndirectBranch || kind == Kind::kReturn;
}

/// Where a thread may be next, unless a barrier lies between.
std::vector<uint32_t> successors(const LinkedKernel& linked, uint32_t offset) {
  const Instruction instruction = linked.at(offset);
  const Kind kind = kind_of(instruction);
  if (kind == Kind::kBlockBarrier && guard_of(instruction) == PT) return {};
  std::vector<uint32_t> next;
  if (kind == Kind::kBranch || kind == Kind::kCollective)
    next.push_back(target_of(*linked.architecture, instruction, offset));
  if ((kind != Kind::kBranch && kind != Kind::kExit) || is_conditional(instruction))
    next.push_back(offset + kInstructionSize);
  return next;
}

}  // namespace

std::set<uint32_t> exits_after_shared_writes(const LinkedKernel& linked) {
  std::vector<uint32_t> pending;
  for (uint32_t offset = 0; offset < linked.size(); offset += kInstructionSize) {
    if (may_write_shared(linked.at(offset))) pending.push_back(offset);
  }
  const bool everywhere = std::ranges::any_of(linked.code, is_opaque);
  std::vector<bool> reached(linked.code.size(), everywhere);
  while (!pending.empty()) {
    const uint32_t offset = pending.back();
    pending.pop_back();
    if (offset >= linked.size() || reached[offset / kInstructionSize]) continue;
    reached[offset / kInstructionSize] = true;
    std::ranges::copy(successors(linked, offset), std::back_inserter(pending));
  }
  std::set<uint32_t> exits;
  for (uint32_t offset = 0; offset < linked.size(); offset += kInstructionSize) {
    if (reached[offset / kInstructionSize] && kind_of(linked.at(offset)) == Kind::kExit) exits.insert(offset);
  }
  return exits;
}

}  // namespace warpstop::rewrite
