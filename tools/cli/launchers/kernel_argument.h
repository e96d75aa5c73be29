#pragma once

#include <string_view>

#include "runtime/symbols/type.h"
#include "support/bytes.h"

namespace warpstop::cli {

/// What one --arg gives.
struct KernelArgument {
  bool is_buffer = false;
  Bytes bytes;  ///< the value itself, or the buffer's first contents
};

/// `index` is the parameter's. It seeds `=random`, so buffers differ from each other but not from run to run.
/// Throws an Error that says what is wrong, also if a parameter of type `declared` would read other numbers than those
/// that are written.
KernelArgument parse_kernel_argument(std::string_view text, size_t index, const symbols::Type& declared);

}  // namespace warpstop::cli
