#include "instrumentation/rewrite/exits.h"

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
std::vector<uint32_t> successors(const Program& program, uint32_t offset) {
  const Instruction instruction = program.at(offset);
  const Kind kind = kind_of(instruction);
  if (kind == Kind::kBlockBarrier && guard_of(instruction) == PT) return {};
  std::vector<uint32_t> next;
  if (kind == Kind::kBranch || kind == Kind::kCollective)
    next.push_back(target_of(*program.architecture, instruction, offset));
  if ((kind != Kind::kBranch && kind != Kind::kExit) || is_conditional(instruction))
    next.push_back(offset + kInstructionSize);
  return next;
}

}  // namespace

std::set<uint32_t> exits_after_shared_writes(const Program& program) {
  std::vector<uint32_t> pending;
  for (uint32_t offset = 0; offset < program.size(); offset += kInstructionSize) {
    if (may_write_shared(program.at(offset))) pending.push_back(offset);
  }
  const bool everywhere = std::ranges::any_of(program.code, is_opaque);
  std::vector<bool> reached(program.code.size(), everywhere);
  while (!pending.empty()) {
    const uint32_t offset = pending.back();
    pending.pop_back();
    if (offset >= program.size() || reached[offset / kInstructionSize]) continue;
    reached[offset / kInstructionSize] = true;
    std::ranges::copy(successors(program, offset), std::back_inserter(pending));
  }
  std::set<uint32_t> exits;
  for (uint32_t offset = 0; offset < program.size(); offset += kInstructionSize) {
    if (reached[offset / kInstructionSize] && kind_of(program.at(offset)) == Kind::kExit) exits.insert(offset);
  }
  return exits;
}

}  // namespace warpstop::rewrite
