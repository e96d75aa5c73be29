#pragma once

#include "runtime/state/stop.h"
#include "runtime/symbols/symbols.h"

namespace warpstop::expression {

/// Changes bytes of Stop::parameters for the whole launch: also in the registers that saved threads have loaded them
/// into. Throws an Error, and changes nothing, if some thread may go on with the old value.
void assign_parameters(const symbols::Symbols& symbols, state::Stop& stop, uint32_t offset, ByteView value);

}  // namespace warpstop::expression
