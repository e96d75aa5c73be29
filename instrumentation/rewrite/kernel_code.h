#pragma once

#include <optional>
#include <span>

#include "instrumentation/cubin/cubin.h"
#include "instrumentation/sass/architecture.h"
#include "instrumentation/sass/instruction.h"

namespace warpstop::rewrite {

struct ShadowSpec;

/// A read-only view of the code that a launch can run: its kernel and every function that the kernel can reach, laid
/// end to end. Offsets count bytes from the kernel's first instruction. The view is valid as long as the launch is.
class KernelCode {
 public:
  explicit KernelCode(const ShadowSpec& spec) : spec_(&spec) {}

  const sass::Architecture& architecture() const;
  std::span<const sass::Instruction> instructions() const;
  uint32_t size() const { return static_cast<uint32_t>(instructions().size_bytes()); }
  sass::Instruction at(uint32_t offset) const;
  /// The code from the start up to and including the instruction at `offset`.
  std::span<const sass::Instruction> through(uint32_t offset) const;

  /// None for an address of the cubin that this kernel cannot reach.
  std::optional<uint32_t> offset_of(cubin::CodeAddress address) const;
  cubin::CodeAddress address_at(uint32_t offset) const;

  /// Whether warps may wait for each other by other means than whole-block barriers, such as mbarriers or clusters.
  bool warps_cooperate() const;

  /// The rewriter's own data, whose definition only the rewriter and runtime/preempt include.
  const ShadowSpec& spec() const { return *spec_; }

 private:
  const ShadowSpec* spec_;
};

}  // namespace warpstop::rewrite
