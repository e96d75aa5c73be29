#pragma once

#include <string>

namespace warpstop::intercept {

/// Names the CUPTI to use, where the search for one does not do.
constexpr const char* kCuptiVariable = "WARPSTOP_CUPTI";

/// The dlopen() handle of the CUPTI that suits this process, whose driver supports `cuda_version` (13000 for 13.0).
/// A process can have only one, so the program's own wins. Throws an Error that says how to get one.
void* open_cupti(int cuda_version);

/// The file that a dlopen() handle came from.
std::string file_of(void* library);

}  // namespace warpstop::intercept
