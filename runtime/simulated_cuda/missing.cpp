// Every function of the real library, as a weak symbol that fails and names itself. One that is simulated overrides it.
// No CUDA header is included, since the signatures differ.

#include <string>

#include "runtime/simulated_cuda/export.h"

namespace warpstop::simulated_cuda {

/// Each library gives its code for "not supported", and the runtime also keeps it as the last error.
int not_supported();

int report_missing(const char* function) {
  report(std::string(function) + " is not simulated.");
  return not_supported();
}

}  // namespace warpstop::simulated_cuda

#define FUNCTION(name, id)                                             \
  extern "C" __attribute__((weak, visibility("default"))) int name() { \
    return warpstop::simulated_cuda::report_missing(#name);            \
  }
#include WARPSTOP_FUNCTION_LIST
