#pragma once

// Finds the PTX statements of an operation by their place in the source. LLVM keeps a place on a statement whose
// meaning it has changed, so the results are checked against what the operation can have become.

#include "runtime/symbols/triton/ptx_flow.h"

namespace warpstop::symbols::inference {

/// The bytes of an element of this type; 0 if it is not known.
uint32_t element_size(std::string_view element);
/// The PTX instructions that can make an operation's result, between spaces. Empty for a library function.
std::optional<std::string_view> opcodes_of(const IrOperation& operation);
/// As `add.f16x2` and `cvt.rn.f16x2.f32` do.
bool has_pairs(std::string_view opcode);

class OperationStatements {
 public:
  /// `module` is the code with layouts.
  OperationStatements(const IrModule& module, const PtxFlow& ptx);

  /// In order, with those of its regions.
  std::vector<uint32_t> of(const IrOperation& operation) const;
  /// Its elements in one thread, in no order; none if they are in doubt. `registers` is how many its layout has.
  std::vector<PtxPart> results_of(const IrOperation& operation, size_t registers) const;

 private:
  std::vector<PtxPart> last_results(const IrOperation& operation) const;
  bool has_absorbed_user(const IrOperation& choice, const PtxPart& result) const;
  bool is_absorbed(const PtxPart& result) const;
  bool has_lost_sign(const IrOperation& operation, const PtxPart& result) const;
  bool is_partial(const IrOperation& reduction, const PtxPart& result) const;
  bool has_strays(const IrOperation& operation, size_t registers) const;
  bool precedes_earlier_loop(const IrOperation& operation, const PtxPart& result) const;

  const IrModule& module_;
  const PtxFlow& ptx_;
  std::multimap<IrPlace, uint32_t> by_place_;
};

}  // namespace warpstop::symbols::inference
