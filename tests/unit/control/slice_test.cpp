#include <doctest/doctest.h>

#include "runtime/control/debugger.h"

namespace warpstop::control {
namespace {

TEST_CASE("launches are sliced by default only where a device has a time limit") {
  const device::Device::Description display{.time_limit = true}, headless;
  CHECK(Settings().slice_on(display).count() == 100);
  CHECK(Settings().slice_on(headless).count() == 0);
  CHECK(Settings{.slice = std::chrono::milliseconds(0)}.slice_on(display).count() == 0);
  CHECK(Settings{.slice = std::chrono::milliseconds(7)}.slice_on(headless).count() == 7);
}

}  // namespace
}  // namespace warpstop::control
