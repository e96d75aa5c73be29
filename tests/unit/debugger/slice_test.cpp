#include <doctest/doctest.h>

#include "runtime/debugger/core.h"

namespace warpstop::debugger {
namespace {

TEST_CASE("launches are sliced by default only where a device has a time limit") {
  const device::Device::Description display{.time_limit = true}, headless;
  CHECK(Settings().slice_on(display).count() == 100);
  CHECK(Settings().slice_on(headless).count() == 0);
  CHECK(Settings{.slice = 0U}.slice_on(display).count() == 0);
  CHECK(Settings{.slice = 7U}.slice_on(headless).count() == 7);
}

}  // namespace
}  // namespace warpstop::debugger
