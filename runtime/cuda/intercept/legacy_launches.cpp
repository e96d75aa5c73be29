#include "runtime/cuda/intercept/legacy_launches.h"

#include <algorithm>
#include <array>

#include "runtime/cuda/intercept/arguments.h"
#include "runtime/cuda/intercept/contexts.h"

namespace warpstop::intercept {

// The first parameter of all of these is the function.
std::span<const CUpti_CallbackId> LegacyLaunches::calls() {
  static constexpr auto kCalls =
      std::to_array<CUpti_CallbackId>({CALL(cuFuncSetBlockShape), CALL(cuFuncSetSharedSize), CALL(cuParamSetSize),
                                       CALL(cuParamSeti), CALL(cuParamSetf), CALL(cuParamSetv)});
  return kCalls;
}

void LegacyLaunches::Setup::put(size_t offset, ByteView value) {
  parameters.resize(std::max(parameters.size(), offset + value.size()));
  std::ranges::copy(value, parameters.data() + offset);
}

void LegacyLaunches::Setup::take(CUpti_CallbackId call, const CUpti_CallbackData& data) {
  if (call == CALL(cuFuncSetBlockShape)) {
    const auto& given = arguments<cuFuncSetBlockShape_params>(data);
    block = {static_cast<uint32_t>(given.x), static_cast<uint32_t>(given.y), static_cast<uint32_t>(given.z)};
  } else if (call == CALL(cuFuncSetSharedSize)) {
    shared = arguments<cuFuncSetSharedSize_params>(data).bytes;
  } else if (call == CALL(cuParamSetSize)) {
    parameter_size = arguments<cuParamSetSize_params>(data).numbytes;
  } else if (call == CALL(cuParamSetv)) {
    const auto& given = arguments<cuParamSetv_params>(data);
    put(given.offset, {static_cast<const std::byte*>(given.ptr), given.numbytes});
  } else {
    const auto& given = arguments<cuParamSeti_params>(data);  // a float is in the same place, and as large
    put(given.offset, bytes_of(given.value));
  }
}

void LegacyLaunches::note(CUpti_CallbackId call, const CUpti_CallbackData& data) {
  if (!is_among(call, calls())) return;
  const auto function = modules_.identify(owner_of(data.context), arguments<cuParamSetSize_params>(data).hfunc);
  const std::lock_guard lock(mutex_);
  std::erase_if(setups_, [](const auto& entry) { return entry.first.expired(); });
  setups_[function].take(call, data);
}

void LegacyLaunches::complete(KernelCall& call, const std::shared_ptr<const Function>& function) {
  const std::lock_guard lock(mutex_);
  const Setup& setup = setups_[function];
  call.shape.block = setup.block;
  call.shape.dynamic_shared = setup.shared;
  call.packed.emplace(setup.parameters).resize(setup.parameter_size);
}

}  // namespace warpstop::intercept
