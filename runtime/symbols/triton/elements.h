#pragma once

// Finds a tile's elements among a thread's machine values.
//
// Loads and matrix products are inline assembly, which the compilers keep in the order of the layout's registers. All
// else may be reordered, so any other element is identified by the elements of those that it is computed from.

#include "runtime/symbols/inference/machine_values.h"
#include "runtime/symbols/triton/layout.h"
#include "runtime/symbols/triton/operation_statements.h"

namespace warpstop::symbols::inference {

struct MachinePart {
  MachineId low = kNoMachineId, high = kNoMachineId;
  uint32_t byte = 0;
};

class ElementFinder {
 public:
  /// `module` is the code with layouts.
  ElementFinder(const IrModule& module, const PtxFlow& ptx, MachineValues& values);

  /// One for each register of the layout of an operation's result. Any of them may be missing.
  std::vector<MachinePart> find(const IrOperation& operation);
  /// For a matrix product: whether the code has one copy of it. Otherwise find() gives the results of the last.
  bool is_single_product(const IrOperation& operation) const;

 private:
  using Parts = std::vector<std::optional<PtxPart>>;
  /// A register of a load, a product or a reduction.
  using Anchor = std::pair<const IrOperation*, size_t>;

  const Parts& parts_of(const IrOperation& operation);
  Parts in_order(const std::vector<uint32_t>& statements, uint32_t size, size_t count) const;
  Parts parts_of_load(const IrOperation& load, size_t count) const;
  std::vector<uint32_t> last_products(const IrOperation& product) const;
  Parts parts_of_product(const IrOperation& product, const TileLayout& layout) const;
  Parts identify(const IrOperation& operation, const TileLayout& layout);
  void add_anchors(const IrValue& value, uint64_t element, std::set<Anchor>& anchors,
                   std::set<std::pair<const IrValue*, uint64_t>>& seen) const;
  std::set<Anchor> origins_of(const PtxPart& part, const std::set<uint32_t>& own) const;
  MachinePart machine_part(const PtxPart& part, const IrOperation& operation);

  const IrModule& module_;
  const PtxFlow& ptx_;
  MachineValues& values_;
  OperationStatements statements_;
  std::set<uint32_t> in_reductions_;
  std::map<const IrOperation*, Parts> parts_;
  std::map<const IrOperation*, TileLayout> anchor_layouts_;
  std::map<std::pair<uint32_t, uint32_t>, std::map<uint32_t, Anchor>> anchors_;  ///< by statement and result, and byte
};

bool is_matrix_product(const IrOperation& operation);

}  // namespace warpstop::symbols::inference
