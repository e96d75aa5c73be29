#pragma once

#include "runtime/symbols/inference/lifting.h"
#include "runtime/symbols/triton/cache.h"
#include "runtime/symbols/triton/python_names.h"
#include "runtime/symbols/triton/tile_reader.h"

namespace warpstop::symbols::inference {

/// A Triton kernel, with what its compilation has left in the cache.
class TritonKernel {
 public:
  /// `python` is the kernel's source file; null if that cannot be read. `machine` gives the section's machine values.
  /// Throws an Error if the files are malformed, or are not of this kernel.
  TritonKernel(SourceMap& map, cubin::Kernel kernel, TritonFiles files, const std::shared_ptr<const SourceText>& python,
               std::function<MachineValues&()> machine);

  const TritonFiles& files() const { return files_; }
  /// Whether the source was read, and is what the kernel was compiled from.
  bool knows_source() const { return names_.has_value(); }

  /// The arguments as they were at the launch. Triton adds some of its own, which are left out.
  std::vector<Variable> launch_parameters() const;
  bool changes_parameter(size_t ordinal) const;
  /// Of the kernel's own frame, but for the arguments that it never changes.
  std::vector<Variable> variables_at(CodeAddress address);

 private:
  uint32_t line_at(CodeAddress address);
  const IrOperation* compiled_from(const IrOperation& operation, const IrOperation* call) const;
  const IrOperation* compiled_product(const IrOperation& operation, const IrOperation* call) const;
  bool is_pipelined_at(const IrOperation& loop, uint32_t line) const;
  const TileStorage& storage_of(size_t index);
  TileStorage find_storage(const IrValue& value, const IrOperation* call, bool is_after_loop, unsigned depth);
  void carry(const IrValue& value, const IrOperation* call, unsigned depth, TileStorage& storage);
  bool is_made_of(uint32_t machine_loop, const IrOperation& loop);
  Bindings bindings_at(uint32_t instruction, const std::vector<const IrOperation*>& loops);

  SourceMap& map_;
  cubin::Kernel kernel_;
  TritonFiles files_;
  std::function<MachineValues&()> machine_;
  IrModule source_;
  const IrOperation& function_;
  std::optional<PythonNames> names_;
  TileFormulas tiles_;

  // These are only needed for locals.
  std::optional<IrModule> layouts_;
  std::optional<PtxFlow> ptx_;
  std::optional<ElementFinder> elements_;
  std::optional<Lifter> lifter_;
  std::map<size_t, TileStorage> storage_;
  std::map<CodeAddress, std::vector<Variable>> variables_;
};

}  // namespace warpstop::symbols::inference
