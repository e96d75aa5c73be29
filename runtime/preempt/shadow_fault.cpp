#include "runtime/preempt/shadow_fault.h"

#include <string>

#include "support/text.h"

namespace warpstop::preempt {
namespace {

/// None for generated code that serves no one instruction.
std::optional<uint32_t> original_offset(const rewrite::LinkedKernel& linked, const rewrite::Shadow& shadow,
                                        uint32_t in_shadow) {
  if (in_shadow < linked.size()) return in_shadow;
  for (const auto& [original, displaced] : shadow.displaced) {
    if (displaced == in_shadow) return original;
  }
  const auto after = shadow.trampoline_sites.upper_bound(in_shadow);
  return after == shadow.trampoline_sites.begin() ? std::nullopt : std::prev(after)->second;
}

}  // namespace

device::Fault in_original_code(const device::Fault& fault, const rewrite::LinkedKernel& linked,
                               const rewrite::Shadow& shadow) {
  if (!fault.address) return fault;
  const std::optional<uint32_t> offset = original_offset(linked, shadow, fault.address->offset);
  std::string message = fault.what();
  const std::string place = fmt::format("at {}+{:#x},", printable(linked.kernel.name), fault.address->offset);
  if (const size_t found = message.rfind(place); found != std::string::npos) {
    message.replace(found, place.size(),
                    offset ? fmt::format("at {},", linked.describe(*offset)) : "in code that warpstop added,");
  }
  device::Fault translated("{}", message);
  translated.thread = fault.thread;
  if (offset) translated.address = linked.address_at(*offset);
  return translated;
}

}  // namespace warpstop::preempt
