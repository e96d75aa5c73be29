#pragma once

// Stopping and resuming rest on facts that NVIDIA does not document. So on a card that the project's own tests have
// not run on, the program warpstop-self-test must pass before any kernel is patched. In a process of its own, a fault
// or a hang costs the user nothing.

#include <chrono>
#include <filesystem>
#include <string>

#include "runtime/device/device.h"

namespace warpstop::preempt {

struct SelfTestVerdict {
  enum class Result : uint8_t {
    kPassed,
    kPartlyPassed,  ///< all passed but asynchronous copies, mbarriers, clusters or setmaxnreg, which are refused
    kFailed,
    kNotRun,  ///< the test could not start, or could not use the card; this is not cached
  };
  Result result = Result::kNotRun;
  std::string detail;  ///< what was tried, or what went wrong

  /// The line that the program prints, and that the cache keeps.
  std::string line() const;
};

struct SelfTest {
  std::filesystem::path program;
  std::filesystem::path cache_folder;  ///< empty for no cache
  std::chrono::milliseconds time_limit = std::chrono::seconds(60);

  /// The program of this installation, and the user's cache.
  static SelfTest installed();

  /// Tests a GPU or, if the description has no ordinal, the simulator. The verdict replaces the cached one.
  SelfTestVerdict run(const device::Device::Description& card) const;
  /// The verdict for this card, driver and build of warpstop. It runs the test if the cache has none.
  SelfTestVerdict verdict(const device::Device::Description& card) const;
};

constexpr const char* kSelfTestVariable = "WARPSTOP_SELF_TEST";
enum class SelfTestMode : uint8_t { kAuto, kAlways, kNever };
/// Reads a value of that variable. Throws an Error that lists the choices.
SelfTestMode parse_self_test_mode(std::string_view value);

/// Whether the card must pass before its kernels are patched.
bool needs_self_test(const device::Device::Description& card);

/// Machine code runs on its own architecture, and on later ones of the same generation.
constexpr bool card_runs(unsigned card_sm, unsigned code_sm) {
  return card_sm / 10 == code_sm / 10 && card_sm >= code_sm;
}

/// Throws Refusal unless code for `code_sm` may be patched on this card. `asynchronous` says whether it has any of
/// what kPartlyPassed leaves out.
void check_card(const device::Device::Description& card, unsigned code_sm, bool asynchronous = false);

}  // namespace warpstop::preempt
