#include "runtime/debugger/catching/heap_watch.h"

#include <algorithm>

namespace warpstop::debugger {
namespace {

/// A kernel lists the driver's functions that it or its callees call.
bool may_call_malloc(const cubin::Cubin& cubin, std::string_view kernel) {
  const cubin::Symbol* malloc = cubin.find_symbol("malloc");
  if (malloc == nullptr) return false;
  const auto lists_it = [index = malloc - cubin.symbols().data()](const cubin::Attribute& attribute) {
    return attribute.id == cubin::AttributeId::kExterns && std::ranges::count(attribute.words(), index) != 0;
  };
  return std::ranges::any_of(cubin.attributes(fmt::format(".nv.info.{}", kernel)), lists_it);
}

std::set<std::string_view> kernels_that_allocate(const ModuleTable& modules) {
  std::set<std::string_view> kernels;
  for (const auto& [id, module] : modules.loaded) {
    try {
      const cubin::Cubin& cubin = *module->cubin();
      for (const cubin::Symbol* kernel : cubin.kernel_symbols()) {
        if (may_call_malloc(cubin, kernel->name)) kernels.insert(kernel->name);
      }
    } catch (const Error&) {
      // A module with no machine code has run nothing.
    }
  }
  return kernels;
}

}  // namespace

void HeapWatch::note_traps(Target& target, bool follow_calls) {
  if (!may_call_malloc(*target.module().cubin(), target.launch().kernel)) return;
  if (follow_calls && !under_way_.insert(&target).second) return;
  missed_ |= !follow_calls || target.execution().started();
  ++followed_[target.launch().kernel];
}

bool HeapWatch::may_have_missed_blocks() const {
  if (missed_) return true;
  const std::set<std::string_view> kernels = kernels_that_allocate(*modules);
  if (kernels.empty()) return false;
  const api::LaunchCounts counts = count_launches();
  if (counts.doubt || counts.graph_launches > 0) return true;
  auto unseen = followed_;
  for (const api::LaunchCount& row : counts.launches) {
    if (!row.remark && kernels.contains(row.symbol) && (unseen[row.symbol] -= row.count) < 0) return true;
  }
  return false;
}

}  // namespace warpstop::debugger
