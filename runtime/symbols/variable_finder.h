#pragma once

#include <optional>

#include "runtime/symbols/call_frames.h"
#include "runtime/symbols/names.h"
#include "runtime/symbols/register_map.h"
#include "runtime/symbols/source_map.h"
#include "runtime/symbols/symbols.h"
#include "runtime/symbols/type_reader.h"

namespace warpstop::symbols {

/// Finds the variables of a scope and of the module. Its functions are described at those of Symbols.
class VariableFinder {
 public:
  VariableFinder(const Symbols& symbols, SourceMap& map) : symbols_(symbols), map_(map) {}

  std::vector<Variable> variables_in(Scope scope);
  std::optional<Variable> find(Scope scope, std::string_view name);
  std::vector<std::string> names(Scope scope);
  /// Null without `-G`.
  TypeReader* types();

 private:
  struct Global {
    Name name;
    const cubin::Symbol* symbol = nullptr;
    std::optional<Die> die;
  };

  std::vector<Die> blocks_of(Scope scope);
  std::vector<Variable> kernel_parameters(uint32_t section);

  Variable read_variable(const Die& die, Scope scope);
  Location locate(const Die& die, const Type& type, CodeAddress address);
  uint64_t register_on_path(const Die& die, CodeAddress address);
  Location locate_static(const Die& die, uint64_t address, CodeAddress code);
  Location locate_on_stack(std::span<const Dwarf_Op> expression, CodeAddress address);
  std::optional<Unavailable> check_assigned(const Die& die, const Variable& variable, Scope scope);
  bool has_passed_line(Scope scope, uint64_t line);

  const std::vector<Global>& globals();
  std::optional<Variable> find_global(Scope scope, std::string_view name);

  const Symbols& symbols_;
  SourceMap& map_;
  std::optional<TypeReader> types_;
  std::optional<RegisterMap> registers_;
  std::optional<std::vector<Global>> globals_;
};

}  // namespace warpstop::symbols
