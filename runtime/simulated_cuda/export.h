#pragma once

// How the simulated libraries export a function that a template has made, under a C name.

#include <algorithm>
#include <cstdio>
#include <string_view>

/// Makes `symbol`, a string, an indirect function that the loader resolves to `function`. `id` is any unique word.
/// The loader asks before a sanitizer has started, so the resolver is not instrumented.
#define WARPSTOP_EXPORT(symbol, id, function)                                                           \
  extern "C" __attribute__((no_sanitize_address, no_sanitize_thread)) auto resolve_##id()->void (*)() { \
    return reinterpret_cast<void (*)()>(function);                                                      \
  }                                                                                                     \
  extern "C" void export_##id() __asm__(symbol) __attribute__((visibility("default"), ifunc("resolve_" #id)));

namespace warpstop::simulated_cuda {

/// A function's name, as a template's argument.
template <size_t kSize>
struct CallName {
  constexpr CallName(const char (&given)[kSize]) { std::copy_n(given, kSize, text); }
  char text[kSize];
};

/// Tells the user what an error code cannot.
inline void report(std::string_view message) {
  std::fprintf(stderr, "warpstop's simulated CUDA: %.*s\n", static_cast<int>(message.size()), message.data());
}

}  // namespace warpstop::simulated_cuda
