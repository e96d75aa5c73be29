#pragma once

// Defines and exports the driver's functions. A body runs under the system's lock, between CUPTI's two callbacks, and
// throws Failure unless it succeeds.

#include <cupti_driver_cbid.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "runtime/simulated_cuda/failure.h"
#include "support/bytes.h"

namespace warpstop::simulated_cuda {

struct Call {
  uint32_t id;  ///< CUPTI's
  const char* name;
  void* arguments;
  void (*run)(void* arguments);
};

CUresult perform(const Call& call);
/// Whether this thread's call is of a form in which a null stream is the thread's own.
bool uses_per_thread_stream();

/// A call's arguments, laid out as in the struct that CUPTI documents for it. A callback may change them.
template <typename... Arguments>
class PackedArguments {
 public:
  explicit PackedArguments(Arguments... given) {
    [[maybe_unused]] size_t index = 0;
    // NOLINTNEXTLINE(bugprone-sizeof-expression): handles are pointers to structs.
    (std::memcpy(&bytes_[kOffsets[index++]], &given, sizeof(Arguments)), ...);
  }

  void pass_to(void (*body)(Arguments...)) const {
    [&]<size_t... kIndex>(std::index_sequence<kIndex...>) { body(argument<Arguments>(kOffsets[kIndex])...); }
    (std::index_sequence_for<Arguments...>());
  }

 private:
  template <typename T>
  T argument(size_t offset) const {
    T value;
    std::memcpy(&value, &bytes_[offset], sizeof(T));  // NOLINT(bugprone-sizeof-expression)
    return value;
  }

  /// The last is the end.
  static constexpr auto kOffsets = [] {
    std::array<size_t, sizeof...(Arguments) + 1> offsets{};
    size_t index = 0, end = 0;
    // NOLINTNEXTLINE(bugprone-sizeof-expression)
    ((end = round_up(end, alignof(Arguments)), offsets[index++] = end, end += sizeof(Arguments)), ...);
    offsets[index] = end;
    return offsets;
  }();

  alignas(8) std::array<std::byte, kOffsets.back() + 8> bytes_{};
};

template <auto kBody, uint32_t kId, CallName kName>
struct Entry;

template <typename... Arguments, void (*kBody)(Arguments...), uint32_t kId, CallName kName>
struct Entry<kBody, kId, kName> {
  static CUresult call(Arguments... given) {
    using Packed = PackedArguments<Arguments...>;
    Packed packed(given...);
    return perform({kId, kName.text, &packed, [](void* each) { static_cast<Packed*>(each)->pass_to(kBody); }});
  }
};

template <typename Declared, typename Body>
constexpr bool kSameParameters = false;
template <typename... Arguments>
constexpr bool kSameParameters<CUresult(Arguments...), void(Arguments...)> = true;

}  // namespace warpstop::simulated_cuda

/// Exports a body under exactly this name, even if cuda.h maps that to a newer version.
#define DRIVER_SYMBOL(name, body) \
  WARPSTOP_EXPORT(#name, of_##name, (&Entry<body, CUPTI_DRIVER_TRACE_CBID_##name, #name>::call))

#define DRIVER_BODY(name, twin, ...)                                     \
  void do_##name(__VA_ARGS__);                                           \
  static_assert(kSameParameters<decltype(::name), decltype(do_##name)>); \
  DRIVER_SYMBOL(name, do_##name) twin(name) void do_##name(__VA_ARGS__)
#define NO_TWIN(name)
#define PTSZ_TWIN(name) DRIVER_SYMBOL(name##_ptsz, do_##name)
#define PTDS_TWIN(name) DRIVER_SYMBOL(name##_ptds, do_##name)

/// Begins the definition of the function that cuda.h means by `name`. Its body is do_NAME, with the version's suffix.
#define DRIVER_CALL(name, ...) DRIVER_BODY(name, NO_TWIN, __VA_ARGS__)
/// The same for one that takes a stream, and so has a second form for per-thread default streams.
#define STREAM_CALL(name, ...) DRIVER_BODY(name, PTSZ_TWIN, __VA_ARGS__)
/// The same for one that always works in the default stream.
#define DEFAULT_STREAM_CALL(name, ...) DRIVER_BODY(name, PTDS_TWIN, __VA_ARGS__)
