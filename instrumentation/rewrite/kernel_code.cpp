#include "instrumentation/rewrite/kernel_code.h"

#include "instrumentation/rewrite/link/shadow_spec.h"

namespace warpstop::rewrite {

const sass::Architecture& KernelCode::architecture() const { return *spec_->linked.architecture; }

std::span<const sass::Instruction> KernelCode::instructions() const { return spec_->linked.code; }

sass::Instruction KernelCode::at(KernelOffset offset) const { return spec_->linked.at(offset); }

std::span<const sass::Instruction> KernelCode::through(KernelOffset offset) const {
  return spec_->linked.through(offset);
}

std::optional<KernelOffset> KernelCode::offset_of(cubin::CodeAddress address) const {
  return spec_->linked.offset_of(address);
}

cubin::CodeAddress KernelCode::address_at(KernelOffset offset) const { return spec_->linked.address_at(offset); }

bool KernelCode::warps_cooperate() const { return spec_->keeps_records(); }

}  // namespace warpstop::rewrite
