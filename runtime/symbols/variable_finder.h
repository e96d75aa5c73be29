#pragma once

#include <optional>

#include "runtime/symbols/call_frames.h"
#include "runtime/symbols/inference/inference.h"
#include "runtime/symbols/names.h"
#include "runtime/symbols/reaching_values.h"
#include "runtime/symbols/register_map.h"
#include "runtime/symbols/source_map.h"
#include "runtime/symbols/symbols.h"
#include "runtime/symbols/type_reader.h"

namespace warpstop::symbols {

/// Finds the variables of a scope and of the module. Its functions are described at those of Symbols.
class VariableFinder {
 public:
  VariableFinder(const Symbols& symbols, SourceMap& map, inference::Inference& inference)
      : symbols_(symbols), map_(map), inference_(inference) {}

  std::vector<Variable> variables_in(Scope scope);
  std::vector<Variable> parameters_in(Scope scope);
  std::optional<Variable> find(Scope scope, std::string_view name);
  std::vector<std::string> names(Scope scope);
  /// Null without `-G`.
  TypeReader* types();
  const RegisterMap& registers();
  Name function_of(Scope scope);

 private:
  struct Global {
    Name name;
    const cubin::Symbol* symbol = nullptr;
    std::optional<Die> die;
  };

  std::vector<Die> blocks_of(Scope scope);
  bool is_in_kernel(Scope scope);
  /// As `arg0`, `arg1` and so on.
  std::vector<Variable> kernel_parameters(uint32_t section);
  std::vector<Variable> inferred_scope(Scope scope, std::optional<std::string_view> name);

  /// Only those of a name, if one is given.
  std::vector<Variable> read_scope(Scope scope, std::optional<std::string_view> name);
  void add_local(const Die& die, Scope scope, std::vector<Variable>& variables);
  /// `ordinal` is a parameter's position.
  Variable read_variable(const Die& die, Scope scope, std::optional<size_t> ordinal);
  const ReachingValues& reaching_values(const Die& die, Scope scope, std::optional<size_t> ordinal);
  std::vector<SourceOutline::Assignment> assignments_in_source(const Die& die, Scope scope);
  Location locate_reaching(const Die& die, const Type& type, Scope scope, std::optional<size_t> ordinal);
  Location locate(const Die& die, std::span<const Dwarf_Op> expression, const Type& type, CodeAddress address);
  Location locate_static(const Die& die, uint64_t address, CodeAddress code);
  Location locate_on_stack(std::span<const Dwarf_Op> expression, CodeAddress address);
  std::optional<Unavailable> check_assigned(const Die& die, const Variable& variable, Scope scope);
  bool has_passed_line(Scope scope, uint64_t line);

  const std::vector<Global>& globals();
  std::optional<Variable> find_global(Scope scope, std::string_view name);

  const Symbols& symbols_;
  SourceMap& map_;
  inference::Inference& inference_;
  std::optional<TypeReader> types_;
  std::optional<RegisterMap> registers_;
  std::optional<std::vector<Global>> globals_;
  /// By entry, and by whether the source could be read then.
  std::map<std::pair<uint64_t, bool>, ReachingValues> reaching_;
};

}  // namespace warpstop::symbols
