#include "runtime/preempt/shadow_fault.h"

#include <string>

#include "support/text.h"

namespace warpstop::preempt {
namespace {

/// None for generated code that serves no one instruction.
std::optional<uint32_t> original_offset(const rewrite::Program& program, const rewrite::Shadow& shadow,
                                        uint32_t in_shadow) {
  if (in_shadow < program.size()) return in_shadow;
  for (const auto& [original, moved] : shadow.moved) {
    if (moved == in_shadow) return original;
  }
  const auto after = shadow.owners.upper_bound(in_shadow);
  return after == shadow.owners.begin() ? std::nullopt : std::prev(after)->second;
}

}  // namespace

device::Fault in_original_code(const device::Fault& fault, const rewrite::Program& program,
                               const rewrite::Shadow& shadow) {
  if (!fault.address) return fault;
  const std::optional<uint32_t> offset = original_offset(program, shadow, fault.address->offset);
  std::string message = fault.what();
  const std::string place = fmt::format("at {}+{:#x},", printable(program.kernel.name), fault.address->offset);
  if (const size_t found = message.rfind(place); found != std::string::npos) {
    message.replace(found, place.size(),
                    offset ? fmt::format("at {},", program.describe(*offset)) : "in code that warpstop added,");
  }
  device::Fault translated("{}", message);
  translated.thread = fault.thread;
  if (offset) translated.address = program.address_at(*offset);
  return translated;
}

}  // namespace warpstop::preempt
