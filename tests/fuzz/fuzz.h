#pragma once

#include "support/bytes.h"
#include "support/error.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);

namespace warpstop::fuzz {

/// An Error is a right answer to bad input. A failed assertion or any other exception is not, and ends the program.
template <typename Action>
void attempt(Action action) {
  try {
    action();
  } catch (const Error& error) {
    if (std::string_view(error.what()).starts_with("internal error: ")) throw;
  }
}

inline ByteView bytes_at(const uint8_t* data, size_t size) { return std::as_bytes(std::span(data, size)); }
inline std::string_view text_at(const uint8_t* data, size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

}  // namespace warpstop::fuzz
