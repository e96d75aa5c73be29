#pragma once

#include "runtime/compare/difference.h"
#include "runtime/device/device.h"
#include "runtime/symbols/symbols.h"

namespace warpstop::compare {

/// Memory of a launch, under a name that means the same in another run of the program.
struct Buffer {
  std::string name;  ///< "arg2"; "arg0+16" for a pointer inside a struct; or a variable's
  device::Range range;
  Element element;
};

/// Arrays and structs of one kind of number, such as `float4`, count as arrays of that.
Element element_of(const symbols::Type& type);
/// For each parameter, from the debug information or else from the symbol. An unknown type is opaque.
std::vector<symbols::TypeRef> parameter_types(const cubin::Kernel& kernel, const symbols::Symbols& symbols);

/// The memory from each pointer among the parameters up to the next one or the end of its allocation.
/// `allocations` is in address order.
std::vector<Buffer> parameter_buffers(const device::Launch& launch, const symbols::Symbols& symbols,
                                      std::span<const device::Range> allocations);
/// Those, and then the module's variables.
std::vector<Buffer> buffers_of(const device::Launch& launch, const symbols::Symbols& symbols,
                               std::span<const device::Range> allocations);

/// The allocation that an address is in; null if there is none.
const device::Range* allocation_at(std::span<const device::Range> allocations, device::Address address);

Bytes contents_of(device::Memory& memory, device::Range range);

}  // namespace warpstop::compare
