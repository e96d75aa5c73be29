#pragma once

#include <cupti.h>

#include <map>
#include <memory>
#include <mutex>
#include <span>

#include "runtime/cuda/intercept/kernel_call.h"
#include "runtime/cuda/intercept/modules.h"

namespace warpstop::intercept {

/// What cuLaunch and cuLaunchGrid take from earlier calls: a function's block, shared memory and parameters.
class LegacyLaunches {
 public:
  explicit LegacyLaunches(Modules& modules) : modules_(modules) {}

  /// The calls that set those.
  static std::span<const CUpti_CallbackId> calls();
  /// Takes any driver call that has succeeded.
  void note(CUpti_CallbackId call, const CUpti_CallbackData& data);

  /// Adds them to a call that has only its grid. What was never set is empty, which no launch is accepted with.
  void complete(KernelCall& call, const std::shared_ptr<const Function>& function);

 private:
  struct Setup {
    Dim3 block{0, 0, 0};
    uint32_t shared = 0, parameter_size = 0;
    Bytes parameters;

    void take(CUpti_CallbackId call, const CUpti_CallbackData& data);
    void put(size_t offset, ByteView value);
  };

  Modules& modules_;
  std::mutex mutex_;
  /// Not by handle: a function that is loaded later may get the same one.
  std::map<std::weak_ptr<const Function>, Setup, std::owner_less<>> setups_;
};

}  // namespace warpstop::intercept
