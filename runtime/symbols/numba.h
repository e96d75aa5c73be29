#pragma once

// Numba's debug information, taken at its word, gives wrong values:
//
// - It fills each variable with zeros before its first assignment and after its last use, and those count as values.
// - A variable that changes type has one place in local memory for all its types. From CUDA 13.2 on, a tag in front
//   says which it holds. Before that it is a plain union or, for a parameter, has only the first type.
// - A parameter that is assigned keeps its old value, and the new one is a local of the same name.
// - An array or a tuple is recorded only with the value of its first assignment.

#include "runtime/symbols/python_assignments.h"
#include "runtime/symbols/source_map.h"
#include "runtime/symbols/symbols.h"
#include "runtime/symbols/type_reader.h"

namespace warpstop::symbols {

bool is_from_numba(const Die& die);

/// Those of a function's variable. There are none if the source cannot be read.
PythonAssignments numba_assignments(SourceMap& map, const Die& function, const Die& variable);

/// Gives a variable in local memory the type that it has at an instruction, or makes it unavailable. Numba infers one
/// type for each place in the code, so that holds for every thread.
void resolve_numba_slot(SourceMap& map, TypeReader& types, const Die& die, Scope scope,
                        const PythonAssignments& assignments, Variable& variable);

/// Whether one of the locations that are listed for a parameter has the value that was passed. None if the code does
/// not tell.
std::optional<bool> holds_numba_argument(SourceMap& map, uint32_t section, std::span<const Dwarf_Op> location);

/// Whether a thread may have run some of a line of its function, or of a later one.
bool may_have_passed_line(SourceMap& map, Scope scope, uint64_t line);

}  // namespace warpstop::symbols
