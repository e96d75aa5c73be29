#include "runtime/symbols/missing_variables.h"

#include <algorithm>

namespace warpstop::symbols {

std::string_view why_no_variables(const Symbols& symbols) {
  if (symbols.level() == DebugLevel::kFull) return "";
  if (symbols.level() == DebugLevel::kNone) return "The kernel has no debug information. Build it with -G.";
  if (std::ranges::any_of(symbols.files(), [](const SourceFile& file) { return file.path.ends_with(".py"); })) {
    return "The kernel was compiled from Python, with lines only. Triton records no variables, so use \"info "
           "registers\" or tl.device_print. Numba does with debug=True and opt=False.";
  }
  // Those two give the same cubin.
  return "The kernel has lines only, as -lineinfo and -G -dopt=on give. Build it with -G, and without -dopt.";
}

}  // namespace warpstop::symbols
